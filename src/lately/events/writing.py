"""CSV that is safe to open in a spreadsheet. `read_pairs` and `read_ids` undo the guard."""

from pathlib import Path
from typing import IO

import polars as pl


def write_csv(frame: pl.DataFrame, target: Path | IO[bytes], separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets a ' in front."""
    text = pl.col(pl.String, pl.Categorical).cast(pl.String)
    formula = text.str.contains(r"^[-=+@\t\r]") & ~text.str.contains(r"^[-+]?\d+(\.\d+)?$")
    guarded = pl.when(formula).then(pl.lit("'") + text).otherwise(text).name.keep()
    frame.with_columns(guarded).write_csv(target, separator=separator)
