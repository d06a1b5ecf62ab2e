"""Quick lists that are asked for at the same moment are made together. No request waits for company."""

import asyncio
from collections import defaultdict

from lately.serve import answers
from lately.serve.schemas import ListOptions
from lately.serve.service import Service

QUICK_SECONDS = 0.003
"""A list this quick is made in the event loop: handing it to a thread would cost as much as making it."""
TOGETHER = 8
"""The model makes this many lists in one block, without starting threads."""


class Batcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[int, list[tuple[str, asyncio.Future[answers.Rows]]]] = defaultdict(list)

    def takes(self, user: str, options: ListOptions) -> bool:
        return (
            options.n <= 100
            and options.model_fields_set <= {"n"}
            and self._service.list_seconds < QUICK_SECONDS
            and len(self._service.view.pending.get(user, ())) < 100
        )

    def list_for(self, user: str, n: int) -> asyncio.Future[answers.Rows]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_all)
        self._waiting[n].append((user, answer := loop.create_future()))
        return answer

    def _answer_all(self) -> None:
        while self._waiting:
            n, asked = self._waiting.popitem()
            options = ListOptions(n=n)
            asked = [(user, answer) for user, answer in asked if not answer.cancelled()]
            for start in range(0, len(asked), TOGETHER):
                users, futures = zip(*asked[start : start + TOGETHER], strict=True)
                try:
                    lists = answers.lists(self._service.view, users, options)
                except Exception as error:
                    for answer in futures:
                        answer.set_exception(error)
                else:
                    for answer, items in zip(futures, lists, strict=True):
                        answer.set_result(items)
