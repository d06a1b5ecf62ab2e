"""What a row or a posted event means. The reader settles these rules, and the model keeps them, so that
`update`, the service and Spark take later events as the fit took the first."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, NamedTuple

from lately.errors import InputError, option
from lately.wording import plain


class Kind(IntEnum):
    """What an event is, whatever its source calls it. Model files hold these numbers."""

    UNTYPED = 0
    VIEW = 1
    PLAY = 2
    CART = 3
    LIKE = 4
    RATING = 5
    PURCHASE = 6
    OTHER = 7
    # The rest speak against an item. They are kept as facts, and no method learns from them.
    RETURN = 8
    CANCELLED = 9
    DISLIKE = 10


class Meaning(NamedTuple):
    """One event, as a model holds it."""

    kind: Kind
    weight: float
    """0 for a type that is left out on purpose."""
    quantity: float | None
    """Above 0 for what a return can undo, below 0 for a return, and None for any other event."""


class _UsualType(NamedTuple):
    kind: Kind
    weight: float
    names: str
    """A pattern for the names, as `plain` spells them."""


_PURCHASE_WEIGHT = 5
_THING = "(page|product|item|detail|content|article|video|track|song)?"
_USUAL_TYPES = (
    _UsualType(Kind.VIEW, 1, f"{_THING}(view(ed)?|click(ed)?){_THING}|pv|selectitem|detail(pageview)?"),
    _UsualType(Kind.PLAY, 1, f"{_THING}(play|listen|watch|read|borrow|loan|rent|stream)(ed)?"),
    _UsualType(
        Kind.CART,
        3,
        f"{_THING}add(ed)?(to)?(cart|basket|bag|wishlist)?|cart|basket|wishlist"
        "|(begin|initiate)?checkout(started)?",
    ),
    _UsualType(
        Kind.LIKE,
        3,
        f"{_THING}(fav(ou?rite)?d?|liked?|loved?|saved?|bookmark(ed)?|shared?|follow(ed)?)"
        "|(thumbs?)?up|upvoted?|positive|comment(ed|created)?",
    ),
    _UsualType(Kind.RATING, 3, f"{_THING}(rated?|rating|review(ed)?)"),
    _UsualType(
        Kind.PURCHASE,
        _PURCHASE_WEIGHT,
        f"{_THING}(purchased?|bought|ordered)|transaction(item)?|buy|order(completed|placed)?|sale|sold"
        "|checkoutcompleted|(completed|placed)order|orderedproduct",
    ),
    _UsualType(Kind.RETURN, 1, "(order|item|product)?(return(ed)?|refund(ed)?|cancel(l?ed|l?ation)?)"),
    _UsualType(
        Kind.DISLIKE,
        1,
        f"{_THING}(disliked?|(thumbs?)?down|negative|downvoted?|(not|un)interested|notforme|hide|hidden|hated?"
        f"|dismiss(ed)?|do(no|n)t(recommend|show)(again)?){_THING}",
    ),
    # Trackers also log what the shop showed, and the steps of a cart whose items have counted already.
    _UsualType(
        Kind.OTHER,
        0,
        f"{_THING}impression|(view|select)(itemlist|promotion|cart)|listview|promo(view|click)"
        "|(productlist|promotion|cart|checkoutstep)(viewed|filtered|completed)|checkoutstep"
        f"|{_THING}removed?(from)?(cart|basket|wishlist)?|add(payment|shipping)info|orderupdated"
        "|sessionstart|firstvisit|userengagement|scroll|pageping|paymentinfoentered",
    ),
)
USUAL_TOPS = (5, 10)
_HALF_STAR = 0.5


@lru_cache(maxsize=4096)
def usual_type(name: str) -> _UsualType | None:
    """What a type of event means by its name alone, in the plural too."""
    spelled = plain(name)
    return next((usual for usual in _USUAL_TYPES if re.fullmatch(f"({usual.names})s?", spelled)), None)


@dataclass(frozen=True)
class EventRules:
    """Plain values only. With none given, the usual types of event have their usual weights."""

    columns: Mapping[str, str | None] = field(default_factory=dict)
    """The column that each role was read from, or None where the user said that there is none."""
    time_format: str | None = None
    """As the user gave it, or the order of day and month that the dates showed."""
    weights: Mapping[str, float] = field(default_factory=dict)
    """As the user gave them, by type of event. Below 0 marks a dislike."""
    sole_type: str | None = None
    """The one type of a table that has no other. It weighs 1, however unusual its name."""
    has_types: bool = False
    """Whether the fit's table told kinds of event apart, by types or by weights."""
    are_orders: bool = False
    """Whether its rows were untyped orders. They weigh 1, so a later purchase must too, and a view less."""
    guests: tuple[str, ...] = ()
    """The ids that stand for no user, as customer 0 may."""
    unrated: float | None = None
    """The rating that stands for none."""
    scale: tuple[float, float] | None = None
    """The lowest and the highest rating, where there are enough to tell."""
    scale_is_given: bool = False

    def __post_init__(self) -> None:
        if not all(isinstance(weight, Real) and math.isfinite(weight) for weight in self.weights.values()):
            example = option("event_weights", {"purchase": 5})
            raise InputError(f"An event's weight is a number, as in {example}.", field="event_weights")

    @classmethod
    def with_scale(cls, scale: tuple[float, float] | None) -> "EventRules":
        """The rules for a first read, for which the caller may have given the scale of ratings."""
        if scale is None:
            return cls()
        if len(scale) != 2 or not -math.inf < scale[0] <= scale[1] < math.inf:
            raise InputError(
                f"The scale {scale} is not a lowest and a highest rating. Write {option('scale', (1, 5))}.",
                field="scale",
            )
        return cls(scale=(float(scale[0]), float(scale[1])), scale_is_given=True)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "EventRules":
        """From what `to_json` gave. JSON has turned its tuples into lists."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
        }
        return cls(**fields)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def meaning(self, type_: str | None, quantity: float | None = None) -> Meaning | None:
        """What an event of this type and quantity is. None where the type has no weight."""
        if type_ is None:
            return Meaning(Kind.RETURN if (quantity or 0) < 0 else Kind.UNTYPED, 1.0, quantity or None)
        known = self._kind_and_weight(type_)
        if known is None:
            return None
        kind, weight = known
        amount = 1.0 if quantity is None else quantity
        if kind == Kind.DISLIKE or not weight:
            return Meaning(kind, weight, None)
        if kind == Kind.RETURN or amount < 0:
            return Meaning(Kind.RETURN, weight, -abs(amount) or None)
        can_be_returned = kind == Kind.PURCHASE and amount > 0
        return Meaning(kind, weight, amount if can_be_returned else None)

    def rating_limits(self) -> tuple[float, float]:
        """The ratings that a later event may have. The ends of a scale need not have been used yet."""
        if self.scale is None:
            return -math.inf, math.inf
        low, high = self.scale
        if self.scale_is_given:
            return low, high
        if -1 <= low < high <= 1:
            return min(low, 0), 1
        for top in USUAL_TOPS:
            if 0 <= low <= high <= top:
                return min(low, _HALF_STAR), top
        leeway = high - low or math.inf  # for counts and other open scales
        return low - leeway, high + leeway

    def _kind_and_weight(self, type_: str) -> tuple[Kind, float] | None:
        name = plain(type_)
        usual = usual_type(name)
        given = self._given.get(name)
        if usual and usual.kind == Kind.DISLIKE and not given:  # a weight of 0 does not make it untrue
            return Kind.DISLIKE, 1.0
        if given is None:
            return self._by_name_alone(name, usual)
        if given < 0:
            return Kind.DISLIKE, 1.0
        if usual and usual.kind < Kind.OTHER:
            return usual.kind, given
        is_purchase = usual is None and given == self._weight_of_purchases
        return Kind.PURCHASE if is_purchase else Kind.OTHER, given

    def _by_name_alone(self, name: str, usual: _UsualType | None) -> tuple[Kind, float] | None:
        """Weights that are given replace the usual ones, but returns and what weighs 0 keep their meaning."""
        if name == self.sole_type and not (usual and usual.weight):
            return usual.kind if usual else Kind.PURCHASE, 1.0
        if usual and (usual.kind == Kind.RETURN or not usual.weight):
            return usual.kind, float(usual.weight)
        if usual and not self._given:
            return usual.kind, usual.weight / (_PURCHASE_WEIGHT if self.are_orders else 1)
        return None

    @cached_property
    def _given(self) -> dict[str, float]:
        return {plain(str(name)): float(weight) for name, weight in self.weights.items()}

    @cached_property
    def _weight_of_purchases(self) -> float | None:
        """A return undoes purchases only. Where no type is named like one, the weightiest is taken for it."""
        if any((usual := usual_type(name)) and usual.kind == Kind.PURCHASE for name in self._given):
            return None
        return max(self._given.values())
