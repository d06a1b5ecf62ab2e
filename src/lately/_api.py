"""What `import lately` offers."""

from lately.errors import InputError
from lately.evaluate.backtest import backtest, compare
from lately.evaluate.replay import replay
from lately.evaluate.tune import tune
from lately.events.inspect import inspect
from lately.events.reading import read
from lately.events.table import Events
from lately.methods import fit, load
from lately.methods.auto import Auto
from lately.methods.clustered import Clustered
from lately.methods.dynamic_neighbors import DynamicNeighbors
from lately.methods.dynamic_trust import DynamicTrust
from lately.methods.item_knn import ItemKNN
from lately.methods.mf import MF
from lately.methods.multi_level import MultiLevel
from lately.methods.time_usercf import TimeUserCF
from lately.methods.trending import Popular, Trending
from lately.methods.two_level_svd import TwoLevelSVD
from lately.methods.user_knn import UserKNN
from lately.model.method import Method
from lately.model.model import Model
from lately.papers import reproduce
from lately.progress import show_progress

__all__ = [
    "MF",
    "Auto",
    "Clustered",
    "DynamicNeighbors",
    "DynamicTrust",
    "Events",
    "InputError",
    "ItemKNN",
    "Method",
    "Model",
    "MultiLevel",
    "Popular",
    "TimeUserCF",
    "Trending",
    "TwoLevelSVD",
    "UserKNN",
    "backtest",
    "compare",
    "fit",
    "inspect",
    "load",
    "read",
    "replay",
    "reproduce",
    "show_progress",
    "tune",
]
