"""What the routes that read answer, for the OpenAPI document. They build plain dicts, which is quicker."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from lately.serve.store.impact.tables import Arm

AnswerId = int | str


class Problem(BaseModel):
    detail: str
    field: str | None = Field(description="The parameter, header or part of the body that is at fault.")


class RefusedFile(BaseModel):
    file: str
    why: str


class Health(BaseModel):
    """Where the service has a token, a request without it gets only `status` and `failing`."""

    status: Literal["ok", "degraded"]
    failing: list[str]
    why: dict[str, str] = Field(default={}, description="For each failing job.")
    refused: RefusedFile | None = Field(default=None, description="A model file that was set aside.")
    method: str | None = None
    scale: tuple[float, float] | None = Field(default=None, description="Of the ratings, if there are any.")
    now: datetime | None = Field(default=None, description="The time that the model counts ages from.")
    fitted: datetime | None = None
    age_seconds: int | None = Field(default=None, description="Since the model was fitted.")
    holdout: float | None = None
    made_up: bool | None = Field(default=None, description="Whether this is the shop of `lately demo`.")
    refreshes: int | None = None
    users: int | None = None
    items: int | None = None
    events: int | None = None
    pending: int | None = Field(
        default=None, description="What the store has, and the model has yet to take."
    )


class ListedItem(BaseModel):
    item: AnswerId
    rank: int
    score: float | None
    source: str = Field(description="What put it there, such as the method, `trending` or `pinned`.")
    title: str | None


class OneList(BaseModel):
    items: list[ListedItem]
    list_id: str | None = Field(default=None, description="Only with a `placement`. Events may name it.")
    arm: Arm | None = Field(default=None, description="Only with a `placement`, and null without a user.")


class UsersList(OneList):
    user: AnswerId


class ManyLists(BaseModel):
    users: list[UsersList]


class LikelyUser(BaseModel):
    item: AnswerId
    rank: int
    user: AnswerId
    score: float


class Audience(BaseModel):
    users: list[LikelyUser]


class Prediction(BaseModel):
    item: AnswerId
    prediction: float
    source: str


class Predictions(BaseModel):
    predictions: list[Prediction]


class Neighbor(BaseModel, extra="allow"):
    """With the method's own figures."""

    rank: int
    neighbor: AnswerId
    weight: float


class Neighbors(BaseModel):
    neighbors: list[Neighbor]


class Reason(BaseModel):
    reason: str
    detail: str
    contribution: float | None = Field(description="These sum to the item's score.")


class Explanation(BaseModel):
    reasons: list[Reason]


class FoundUsers(BaseModel):
    users: list[AnswerId]


class FoundItem(BaseModel):
    item: AnswerId
    title: str | None
    users: int = Field(description="How many users have had it.")
    withdrawn: bool


class FoundItems(BaseModel):
    total: int
    items: list[FoundItem]


class Item(FoundItem, extra="allow"):
    """With each attribute that the catalog has for it."""


class SalesDay(BaseModel):
    day: date
    events: int
    quantity: float = Field(description="Bought, less returned.")
    value: float


class Sales(BaseModel):
    days: list[SalesDay]


class ActivityDay(BaseModel):
    day: date
    events: int
    lists: int = Field(description="Those that were asked for with a `placement`.")


class Activity(BaseModel):
    days: list[ActivityDay]


class Attribute(BaseModel):
    name: str
    type: Literal["text", "number", "boolean", "time"]
    values: list[str] = Field(default=[], description="Of a text, the commonest.")
    min: Any = Field(default=None, description="Of a number or a time.")
    max: Any = None


class Category(BaseModel):
    name: str
    items: int


class Attributes(BaseModel):
    attributes: list[Attribute]
    categories: list[Category]
    event_types: list[str]
