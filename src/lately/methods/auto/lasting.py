"""A lean toward lasting taste for users who have left, where too few came back to learn it from.

In such data nearly every case lies within a visit. The weights for the others then rest on a handful of
users, and on contexts whose effects were seen only in mid-visit.
"""

from collections.abc import Sequence

import numpy as np

from lately.kernels.auto.contexts import AWAY, CONSTANT, CONTEXT_LIMIT
from lately.methods.auto.blend import Signals
from lately.methods.auto.softmax import TrainingSet

_PERSONAL = {
    "together.all": 0.1,
    "together.all.share": 0.9,
    "broad_taste.all": 0.6,
    "same_audience.medium": 0.2,
    "crowd.all": 0.1,
}
"""With the priors of the item signals, these make good lists for the coming weeks by themselves."""
_STRONGEST = 1.5  # where no one came back
_FEW_RETURNING = 80  # users, who halve it


def with_lasting_taste(weights: np.ndarray, signals: Signals, cases: Sequence[TrainingSet]) -> np.ndarray:
    """Contexts × signals. A signal that the fit has dropped stays dropped."""
    returning = {user for each in cases for user in each.users[each.contexts[:, AWAY] > CONTEXT_LIMIT / 2]}
    strength = _STRONGEST * _FEW_RETURNING / (_FEW_RETURNING + len(returning))
    lasting = np.array([_PERSONAL.get(signal.name, 0.0) for signal in signals.declared])
    of_items = slice(len(signals.of_items))
    lasting[of_items] = signals.prior[CONSTANT, of_items]
    leaning = weights.copy()
    leaning[AWAY] += np.where(weights.any(axis=0), strength * lasting / CONTEXT_LIMIT, 0)
    return leaning
