"""One file a method, and the registry that finds a method by its name."""

import logging
import os
from importlib import import_module
from typing import Any, Unpack

from lately.errors import InputError
from lately.model.method import FitOptions, Method
from lately.model.model import Model
from lately.model.storage import read_model
from lately.reading import Source

METHODS = {
    "auto": "auto.Auto",
    "dynamic-neighbors": "dynamic_neighbors.DynamicNeighbors",
    "time-usercf": "time_usercf.TimeUserCF",
    "trending": "trending.Trending",
    "popular": "trending.Popular",
    "item-knn": "item_knn.ItemKNN",
    "user-knn": "user_knn.UserKNN",
    "multi-level": "multi_level.MultiLevel",
    "dynamic-trust": "dynamic_trust.DynamicTrust",
    "clustered": "clustered.Clustered",
    "mf": "mf.MF",
    "two-level-svd": "two_level_svd.TwoLevelSVD",
}
DEFAULT = "auto"


def method_class(name: str) -> type[Method]:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from: {', '.join(METHODS)}.")
    module, _, title = METHODS[name].rpartition(".")
    found: type[Method] = getattr(import_module(f"lately.methods.{module}"), title)
    return found


def as_method(method: Method | str | None, **settings: Any) -> Method:
    """A method as it is, or by name with these settings; None is the default one."""
    return method if isinstance(method, Method) else method_class(method or DEFAULT)(**settings)


def fit(source: Source, method: Method | str | None = None, **options: Unpack[FitOptions]) -> Model:
    """Learn a model from events.

    Args:
        source: Anything that `lately.read` takes: a file, a folder, a frame or a database.
        method: A method with its settings, or the name of one. By default, `auto`.
        **options: As for `Method.fit`, such as `items`, `now` and `deny`.

    Example:
        >>> model = lately.fit("orders.csv", items="products.csv")
    """
    return as_method(method).fit(source, **options)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a file that `Model.save` or `lately fit` wrote, in this release or an earlier one.

    Example:
        >>> lately.load("shop.lately").recommend(42)
    """
    state, data, relearn = read_model(path, as_method)
    if relearn is None:
        return Model(state, data or state.prepared())
    logging.getLogger("lately").warning(
        f"Learning {path} again from its events, because {relearn}. "
        f"To spare that next time, save it: `lately update {path}` does."
    )
    return Model.learned(state)
