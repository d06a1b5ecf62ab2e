"""What `import lately` offers."""

from lately.errors import InputError
from lately.events.inspect import inspect
from lately.events.reading import read
from lately.events.table import Events
from lately.methods import fit, load
from lately.methods.auto import Auto
from lately.methods.dynamic_neighbors import DynamicNeighbors
from lately.methods.time_usercf import TimeUserCF
from lately.methods.trending import Popular, Trending
from lately.model.method import Method
from lately.model.model import Model
from lately.progress import show_progress

__all__ = [
    "Auto",
    "DynamicNeighbors",
    "Events",
    "InputError",
    "Method",
    "Model",
    "Popular",
    "TimeUserCF",
    "Trending",
    "fit",
    "inspect",
    "load",
    "read",
    "show_progress",
]
