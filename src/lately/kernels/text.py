"""A look at every byte of a text file, at the speed of memory."""

import numpy as np

from lately.kernels.jit import kernel


@kernel
def pads_numbers(text: np.ndarray, separator: int) -> bool:
    """Whether any field starts as `007`, `+7`, `-0` or ` 7` do, which being read as a number would change."""
    byte, found = np.uint8, False
    for at in range(len(text) - 2):  # no branch and only bytes, so that it compiles to vector instructions
        before, first, second = text[at], text[at + 1], text[at + 2]
        padded = (first <= byte(48)) & ((second >= byte(48)) & (second <= byte(57)) | (first == byte(32)))
        found |= padded & ((before == byte(separator)) | (before == byte(10)))
    return found
