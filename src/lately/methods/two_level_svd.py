"""`two-level-svd`: matrix factorization, cut to its strongest directions and learned again."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from lately.kernels.factors import Side
from lately.methods.mf import MF, Ratings
from lately.model.method import Tune


class TwoLevelSVD(MF, frozen=True):
    """Learn as `mf` does, cut the product of the factors to a low rank by SVD, and learn on from U√Σ, V√Σ."""

    name: ClassVar[str] = "two-level-svd"

    factors: Annotated[int, Tune(20, 200, log=True)] = Field(
        default=50, ge=1, le=1024, description="Factors of the first level."
    )
    rank: Annotated[int, Tune(4, 50, log=True)] = Field(
        default=20, ge=1, le=1024, description="Factors of the second level, at most."
    )
    more_epochs: int = Field(default=10, ge=0, le=10_000, description="Passes of the second level.")

    def train(self, users: Side, items: Side, ratings: Ratings) -> tuple[Side, Side]:
        users, items = super().train(users, items, ratings)
        # With each side as Q·R, the SVD of users × items follows from that of the two small R.
        (user_basis, user_part), (item_basis, item_part) = (
            np.linalg.qr(side.factors[:, : self.factors].astype(float)) for side in (users, items)
        )
        left, strengths, right = np.linalg.svd(user_part @ item_part.T, full_matrices=False)
        roots = np.sqrt(strengths[: self.rank])
        users = Side.of(user_basis @ (left[:, : self.rank] * roots), users.biases)
        items = Side.of(item_basis @ (right[: self.rank].T * roots), items.biases)
        return self.descended(users, items, ratings, self.more_epochs)
