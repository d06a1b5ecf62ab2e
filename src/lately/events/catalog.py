"""Titles and categories of items."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lately.events.ids import Ids, Texts
from lately.kernels.rows import entries_of, pointers


@dataclass(frozen=True, eq=False)
class Catalog:
    """It has its own ids, because it may list items that have no events yet."""

    items: Ids
    titles: Texts  # empty where an item has none
    categories: Texts  # the distinct names, sorted
    indptr: np.ndarray  # each item's entries in `members`
    members: np.ndarray  # rows of `categories`

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> "Catalog":
        """From columns `item`, `title` and perhaps `categories`, a list. An item's first row counts."""
        frame = frame.unique("item", keep="first", maintain_order=True)
        items, rows = Ids.encode(frame["item"])
        frame = frame[np.argsort(rows)]
        lists = frame["categories"].to_list() if "categories" in frame.columns else [None] * len(frame)
        labels = [sorted(set(filter(None, names or ()))) for names in lists]
        numbers = {name: row for row, name in enumerate(sorted(set().union(*labels)))}
        return cls(
            items,
            Texts.of(title or "" for title in frame["title"].to_list()),
            Texts.of(numbers),
            pointers(np.array([len(names) for names in labels], np.int64)),
            np.array([numbers[name] for names in labels for name in names], np.int32),
        )

    def to_frame(self) -> pl.DataFrame:
        names = self.categories.tolist(self.members)
        lists = [names[start:stop] for start, stop in zip(self.indptr[:-1], self.indptr[1:], strict=True)]
        titles = pl.Series("title", [title or None for title in self.titles.tolist()], pl.String)
        return pl.DataFrame([self.items.series("item"), titles, pl.Series("categories", lists, pl.List(str))])

    def rows(self, items: Ids) -> np.ndarray:
        """The row here of each of `items`, or -1."""
        return self.items.rows(items.values if isinstance(items.values, np.ndarray) else items.tolist())

    def categories_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pointers and category numbers for the given rows."""
        indptr, entries = entries_of(self.indptr, rows)
        return indptr, self.members[entries]

    def plus(self, other: "Catalog") -> "Catalog":
        """This catalog, with `other`'s titles and categories where it has none."""
        both = pl.concat(part.to_frame().cast({"item": pl.String}) for part in (self, other))
        named = pl.col("categories").filter(pl.col("categories").list.len() > 0)
        return Catalog.from_frame(
            both.group_by("item").agg(pl.col("title").drop_nulls().first(), named.first())
        )

    def without(self, rows: np.ndarray) -> "Catalog":
        return Catalog.from_frame(self.to_frame().filter(~np.isin(np.arange(len(self.items)), rows)))
