"""The routes that ask the model: for lists, which are recorded if they have a placement, and for reasons."""

from functools import partial
from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from fastapi.concurrency import run_in_threadpool

from lately.serve import answers
from lately.serve.answer_types import Audience, Explanation, ManyLists, Neighbors, OneList, Predictions
from lately.serve.answers import Records
from lately.serve.batching import Batcher
from lately.serve.impact.recording import Recorder
from lately.serve.responses import Json
from lately.serve.schemas import (
    MAX_N,
    MAX_ROWS,
    AudienceOptions,
    ExplanationOptions,
    ExplanationRequest,
    Filtered,
    Id,
    ListOptions,
    ListRequest,
    Ordered,
    PageOptions,
    Refusal,
    RerankRequest,
    SimilarOptions,
)
from lately.serve.service import Service
from lately.serve.store.impact.tables import Arm
from lately.serve.view import View


class _Showing:
    """One list on its way to a user. Without a placement, it has no arm and is not recorded."""

    def __init__(self, recorder: Recorder, view: View, user: str | None, options: Ordered) -> None:
        self._recorder = recorder
        self._placement = options.placement
        self._user = view.person(user) if user and self._placement else None
        self._arm: Arm | None = recorder.arm_of(self._user)
        self.is_held_out = self._arm == "holdout"

    def answer(self, items: Records) -> dict[str, Any]:
        if self._placement is None:
            return {"items": items}
        ids = [row["item"] for row in items]
        list_id = self._recorder.record(self._user, self._placement, self._arm, ids)
        return {"items": items, "list_id": list_id, "arm": self._arm}


def add_lists(app: FastAPI, service: Service, recorder: Recorder) -> None:
    batcher = Batcher(service)
    show = partial(_Showing, recorder)

    def one_list(user: str, options: ListOptions, is_held_out: bool) -> Records:
        view = _view_for(service, options.again)
        return answers.lists(view, [user], options, held_out={user} if is_held_out else set())[user]

    @app.get("/users/{user:path}/recommendations", response_model=OneList)
    async def recommendations(user: Id, options: Annotated[ListOptions, Query()]) -> Response:
        """A user's list. An unknown user gets what is trending."""
        view = service.view
        _refuse_joined_ids(view, options)
        showing = show(view, user, options)
        if batcher.takes(user, options):
            items = await batcher.list_for(user, options, showing.is_held_out)
        else:
            items = await run_in_threadpool(one_list, user, options, showing.is_held_out)
        return Json(showing.answer(items))

    @app.post("/recommendations", response_model=OneList | ManyLists)
    def posted_recommendations(asked: ListRequest) -> Response:
        """One list for a `history`, a `user` or both, or a list each for many `users`."""
        _check_for_whom(asked)
        view = _view_for(service, asked.again)
        if asked.users is None:
            showings = {asked.user or answers.VISITOR: show(view, asked.user, asked)}
        else:
            showings = {user: show(view, user, asked) for user in asked.users}
        held_out = {user for user, showing in showings.items() if showing.is_held_out}
        lists = answers.lists(view, showings, asked, asked.history or (), asked.exclude, held_out)
        shown = {user: showing.answer(lists[user]) for user, showing in showings.items()}
        if asked.users is None:
            return Json(shown[asked.user or answers.VISITOR])
        return Json({"users": [{"user": view.user_id(user), **shown[user]} for user in asked.users]})

    @app.post("/rerank", response_model=OneList)
    def rerank(asked: RerankRequest) -> Response:
        """Every given item, once, best first for a `user`, a `history` or both. Unknown items come last."""
        _check_for_one(asked)
        view = service.view
        showing = show(view, asked.user, asked)
        return Json(showing.answer(answers.reranked(view, asked, showing.is_held_out)))

    @app.get("/trending", response_model=OneList)
    def trending(options: Annotated[PageOptions, Query()]) -> Response:
        """What is liked lately, the same for everyone. `category` narrows it."""
        view = service.view
        _refuse_joined_ids(view, options)
        return Json(show(view, options.user, options).answer(answers.trending(view, options)))

    @app.get("/items/{item:path}/similar", response_model=OneList)
    def similar(item: Id, options: Annotated[SimilarOptions, Query()]) -> Response:
        """The items that go with an item."""
        view = service.view_for("similar")
        _refuse_joined_ids(view, options)
        showing = show(view, options.user, options)
        return Json(showing.answer(answers.similar(view, item, options, showing.is_held_out)))

    @app.get("/items/{item:path}/audience", response_model=Audience)
    def audience(item: Id, options: Annotated[AudienceOptions, Query()]) -> Response:
        """The users who are likeliest to take an item."""
        return Json({"users": answers.audience(service.view, item, options)})


def add_reasons(app: FastAPI, service: Service) -> None:
    @app.get("/users/{user:path}/explanation", response_model=Explanation)
    def explanation(user: Id, options: Annotated[ExplanationOptions, Query()]) -> Response:
        """Why an item scores as it does for a user."""
        return Json({"reasons": answers.explanation(_view_for(service, options.again), user, options)})

    @app.post("/explanation", response_model=Explanation)
    def posted_explanation(asked: ExplanationRequest) -> Response:
        """The same for a `history`, a `user` or both."""
        _check_for_one(asked)
        view = _view_for(service, asked.again)
        reasons = answers.explanation(view, asked.user or answers.VISITOR, asked, asked.history or ())
        return Json({"reasons": reasons})

    @app.get("/users/{user:path}/predictions", response_model=Predictions)
    def predictions(user: Id, item: Annotated[list[Id], Query(max_length=MAX_N)]) -> Response:
        """The user's likely rating of each `item`."""
        return Json({"predictions": answers.predictions(service.view, user, item)})

    @app.get("/users/{user:path}/neighbors", response_model=Neighbors)
    def neighbors(user: Id) -> Response:
        """The users whose taste is nearest, for the methods that have any."""
        return Json({"neighbors": answers.neighbors(service.view_for("neighbors"), user)})


def _view_for(service: Service, again: bool) -> View:
    return service.view_for("again" if again else None)


def _check_for_one(asked: RerankRequest | ExplanationRequest) -> None:
    if asked.user is None and asked.history is None:
        raise Refusal("user", "Say for whom, with `user` or `history`.")


def _check_for_whom(asked: ListRequest) -> None:
    is_for_one = asked.user is not None or asked.history is not None
    if asked.users is None and not is_for_one:
        raise Refusal("users", "Say for whom, with `user`, `users` or `history`.")
    if asked.users is None and asked.user is None and asked.exclude:
        raise Refusal("exclude", "A history has no user to pair items with. Use `deny`.")
    if asked.users is not None and is_for_one:
        raise Refusal("users", "It goes with neither `user` nor `history`. Leave those out.")
    if len(asked.users or ()) * (asked.n + asked.offset) > MAX_ROWS:
        raise Refusal("users", f"That is over {MAX_ROWS:,} rows. Ask for fewer users, or a smaller n.")


def _refuse_joined_ids(view: View, options: Filtered) -> None:
    """`deny=7,9` names one unknown item, and so would deny nothing."""
    for name in ("allow", "deny", "pin"):
        for text in getattr(options, name) or ():
            if "," not in text:
                continue
            is_item, *are_items = view.model.data.items.rows([text, *text.split(",")]) >= 0
            if any(are_items) and not is_item:
                raise Refusal(name, f"{text!r} is no item. For several, write {name}=7&{name}=9.")
