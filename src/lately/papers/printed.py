"""The figures that Hu, Qiu, Zhang, Wang, Fang and Zhou print. They are shown, and never enter a method."""

from typing import NamedTuple

from lately.events.table import Events

MEASURES = ("mae", "rmse", "precision", "recall", "f1")


class Printed(NamedTuple):
    table: str
    k: int
    rows: dict[str, tuple[float, ...]]  # each method's MEASURES


TABLE_6 = Printed(
    "Table 6",
    20,
    {
        "dynamic-neighbors": (0.785, 0.921, 0.321, 0.157, 0.211),
        "user-knn": (1.032, 1.340, 0.274, 0.140, 0.185),
        "multi-level": (0.935, 1.193, 0.288, 0.146, 0.193),
        "clustered": (0.882, 1.072, 0.280, 0.137, 0.184),
        "dynamic-trust": (0.845, 1.017, 0.282, 0.139, 0.186),
        "two-level-svd": (0.754, 0.885, 0.332, 0.179, 0.232),
        "mf": (0.732, 0.872, 0.334, 0.186, 0.239),
    },
)
TABLE_7 = Printed(
    "Table 7",
    25,
    {
        "dynamic-neighbors": (0.864, 1.060, 0.311, 0.150, 0.202),
        "user-knn": (1.123, 1.444, 0.269, 0.1382, 0.182),
        "multi-level": (1.043, 1.256, 0.257, 0.133, 0.175),
        "clustered": (0.954, 1.180, 0.266, 0.120, 0.166),
        "dynamic-trust": (0.960, 1.100, 0.268, 0.129, 0.174),
        "two-level-svd": (0.798, 0.951, 0.348, 0.181, 0.238),
        "mf": (0.789, 0.937, 0.345, 0.180, 0.237),
    },
)
TABLE_8 = Printed(
    "Table 8",
    40,
    {
        "dynamic-neighbors": (0.846, 0.997, 0.343, 0.162, 0.220),
        "user-knn": (1.141, 1.460, 0.282, 0.146, 0.192),
        "multi-level": (1.016, 1.302, 0.323, 0.156, 0.210),
        "clustered": (0.985, 1.166, 0.326, 0.154, 0.209),
        "dynamic-trust": (0.888, 1.116, 0.327, 0.147, 0.203),
        "two-level-svd": (0.687, 0.836, 0.360, 0.187, 0.246),
        "mf": (0.652, 0.819, 0.364, 0.188, 0.248),
    },
)

# By window: the lowest MAE with lambda1 = lambda2, and with the two apart.
TABLE_4 = {
    10_800: (0.768682, 0.768680),
    21_600: (0.768678, 0.768674),
    32_400: (0.768689, 0.768683),
    43_200: (0.768302, 0.768298),
    54_000: (0.768020, 0.767902),
    64_800: (0.768819, 0.768815),
    75_600: (0.768547, 0.768543),
}

# By lambda1: the best lambda2, and its MAE.
TABLE_5 = {
    0.063: (0.053, 0.768223),
    0.064: (0.054, 0.768402),
    0.065: (0.055, 0.768251),
    0.066: (0.061, 0.768634),
    0.067: (0.065, 0.768236),
    0.068: (0.065, 0.768478),
    0.069: (0.067, 0.767820),
    0.070: (0.068, 0.768311),
    0.071: (0.068, 0.767902),
    0.072: (0.068, 0.768104),
    0.073: (0.068, 0.768152),
    0.074: (0.064, 0.768213),
    0.075: (0.069, 0.768052),
    0.076: (0.066, 0.768311),
    0.077: (0.069, 0.768359),
    0.078: (0.070, 0.768259),
    0.079: (0.072, 0.768243),
    0.080: (0.074, 0.768032),
    0.081: (0.074, 0.768233),
    0.082: (0.076, 0.768531),
}

# MovieLens 100K, MovieLens 20M and the first 4,499 films of the Netflix Prize, by ratings, users and items.
_BY_SIZE = {
    (100_000, 943, 1_682): TABLE_6,
    (20_000_263, 138_493, 26_744): TABLE_7,
    (24_053_764, 470_758, 4_499): TABLE_8,
}


def printed_for(events: Events) -> Printed | None:
    return _BY_SIZE.get((len(events), len(events.users), len(events.items)))
