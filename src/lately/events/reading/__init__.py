"""Reading tables as people really have them.

`sources` opens a raw table in any format, `columns` says which column is which, `rows` reads the values,
and `events` puts the steps together.
"""

from lately.events.reading.events import read
from lately.events.reading.items import read_catalog
from lately.events.reading.lists import read_ids, read_pairs
from lately.events.reading.options import ReadOptions, Source
from lately.events.reading.times import parse_time

__all__ = ["ReadOptions", "Source", "parse_time", "read", "read_catalog", "read_ids", "read_pairs"]
