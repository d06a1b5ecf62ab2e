"""The items that are most like a given one by their text, and what two items share, in words."""

import re
from typing import NamedTuple

import numpy as np

from lately.kernels.terms import (
    Candidates,
    TermRows,
    field_products,
    find_candidates,
    take_rows,
    vector_products,
)
from lately.model.data import Data
from lately.model.text.index import TextIndex, index_text
from lately.model.text.terms import WORDS, Attribute, Field, spellings, text_attributes
from lately.model.words import with_and

_SHARES = {Field.TITLE: 1.0, Field.TAGS: 0.5, Field.BRAND: 0.4, Field.DESCRIPTION: 0.8, Field.EMBEDDING: 1.5}
"""How much each field counts in finding like items. What then ranks them is learned."""
_FIELD_SHARES = np.array([_SHARES[field] for field in Field], np.float32)

_READS_PER_CANDIDATE = 60  # a search's budget, in entries of the index
_NAMED = 3  # words or tags in a sentence
_COMMON = 0.05  # the share of items from which a term is common
_UNIVERSAL = 0.8  # the share from which it says nothing, like an export's "Status: active"
_RARE = 20  # items; a word that no more have is never common
_LONGEST_FILLER = 3  # letters
_NEAR = 0.2  # the cosine from which embeddings are called alike
_YEAR = re.compile(r"\(((?:18|19|20)\d\d)\)")


class Alike(NamedTuple):
    """For each item, some others, padded with -1, and the cosine with each in each field."""

    items: np.ndarray
    cosines: np.ndarray


class TextSearch:
    """An inverted index. A search takes the same time in any catalog, since it reads only so many entries.

    Each term lists its items by `appeal`, so what a search misses are unappealing items that share only
    common terms. An item with an appeal of 0 is never found.
    """

    def __init__(self, index: TextIndex, appeal: np.ndarray) -> None:
        from scipy import sparse

        self.index = index
        self._appeal = appeal.astype(np.float32)
        order = np.argsort(-appeal, kind="stable")[: np.count_nonzero(appeal)].astype(np.int32)
        indptr, terms, weights = take_rows(index.rows, order)
        by_term = sparse.csr_array(
            (weights, terms, indptr.astype(np.int32)), (len(order), len(index.keys))
        ).tocsc()
        self._postings = TermRows(by_term.indptr.astype(np.int64), order[by_term.indices], by_term.data)

    def nearest(self, items: np.ndarray, most: int, among: np.ndarray) -> Alike:
        """Up to `most` other flagged items for each of these, in no particular order."""
        queries = take_rows(self.index.rows, items)
        queries.weights[:] *= _FIELD_SHARES[self.index.fields[queries.columns]]
        budget = most * _READS_PER_CANDIDATE
        found = find_candidates(queries, self._postings, self._appeal, among, budget, most)
        found[found == items[:, None]] = -1
        return Alike(
            found, cosines(self.index, items, Candidates.of(found)).reshape(*found.shape, len(Field))
        )


def cosines(index: TextIndex, items: np.ndarray, others: Candidates) -> np.ndarray:
    """Others × fields: the cosine of each with its own of `items`."""
    products = field_products(take_rows(index.rows, items), index.rows, index.fields, len(Field), others)
    each_alone = TermRows(np.arange(len(items) + 1), items.astype(np.int32), np.ones(len(items), np.float32))
    products[:, Field.EMBEDDING] = np.maximum(
        vector_products(each_alone, index.vectors, index.vectors, others), 0
    )
    return products


def likeness(cosines: np.ndarray) -> np.ndarray:
    """One number from the fields' cosines, which are the last axis."""
    return np.asarray(sum(cosines[..., field] * _FIELD_SHARES[field] for field in Field))


def shared(data: Data, item: int, other: int) -> str:
    """As in `“regency” and “teacup” in the title; the brand Acme`. It is "" for items that share nothing."""
    index = index_text(data)
    if index is None:
        return ""
    mine = take_rows(index.rows, np.array([item]))
    theirs = take_rows(index.rows, np.array([other]))
    terms, my_places, their_places = np.intersect1d(mine.columns, theirs.columns, return_indices=True)
    terms = terms[np.argsort(-mine.weights[my_places] * theirs.weights[their_places], kind="stable")]
    terms = terms[index.frequencies[terms] <= max(_RARE, _UNIVERSAL * index.first_size[0])]
    keys = index.keys[terms].tolist()
    common = set(
        index.keys[terms[index.frequencies[terms] > max(_RARE, _COMMON * index.first_size[0])]].tolist()
    )

    year = _shared_year(data, item, other)
    phrases = []
    for attribute in sorted(text_attributes(data.catalog), key=lambda attribute: attribute.field):
        spelled = spellings(data.catalog, attribute, item)
        in_attribute = [key for key in keys if key in spelled]
        names = [
            spelled[key] for key in in_attribute if key not in common or _tells(spelled[key], attribute.field)
        ]
        if attribute.field == Field.TITLE and year in names:
            names.remove(year)
        if names:
            phrases.append(_phrase(attribute, names[:_NAMED]))
    if year:
        phrases.append(f"the year {year}")
    if index.vectors[item] @ index.vectors[other] > _NEAR:
        phrases.append("a like embedding")
    return "; ".join(phrases)


def _shared_year(data: Data, item: int, other: int) -> str | None:
    """The year that both titles give in brackets, as in "Brave (2012)". A reader sees no word in it."""
    titles = data.catalog.texts("title", np.array([item, other]))
    mine, theirs = (set(_YEAR.findall(title or "")) for title in titles)
    return max(mine & theirs, default=None)


def _phrase(attribute: Attribute, names: list[str]) -> str:
    if attribute.field in WORDS:
        return f"{with_and([f'“{name}”' for name in names])} in the {attribute.name}"
    noun = attribute.name if len(names) == 1 else _plural(attribute.name)
    return f"the {noun} {with_and(names)}"


def _plural(noun: str) -> str:
    """A name like `tags` is one already."""
    if re.search("[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return noun if noun.endswith("s") else f"{noun}s"


def _tells(common_term: str, field: Field) -> bool:
    """Whether a term that many items have is worth naming: "teacup" in a title is, and "the" is not."""
    return field not in WORDS or (field == Field.TITLE and len(common_term) > _LONGEST_FILLER)
