"""`auto`'s signals: those that are the same for all users, and the families of personal ones."""

from lately.methods.auto.signals import (
    alphabet,
    neighbors,
    rules,
    taste,
    text,
    together,
    traits,
    wording,
)
from lately.methods.auto.signals.family import Family
from lately.methods.auto.signals.items import ITEM_SIGNALS

__all__ = ["FAMILIES", "ITEM_SIGNALS"]

FAMILIES: tuple[Family, ...] = (
    rules.SOON_AFTER,
    rules.CLOSE_TOGETHER,
    together.TOGETHER,
    neighbors.VISIT_NEIGHBORS,
    neighbors.RECENT_NEIGHBORS,
    taste.PREDICTION,
    taste.SAME_AUDIENCE,
    taste.BROAD_TASTE,
    taste.CROWD,
    traits.SAME_SORT,
    text.TEXT,
    wording.LATEST_WORDING,
    wording.USUAL_WORDING,
    alphabet.ALPHABET,
)
"""The first family of a reason words it in an explanation."""
