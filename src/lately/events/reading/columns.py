"""Which column is which: as the caller says, else by name, else by content."""

import re
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from lately.errors import InputError
from lately.events.histories import DAY
from lately.events.reading.kinds import known_share
from lately.events.reading.names import NAMES, matches, plain
from lately.events.reading.options import ReadOptions
from lately.events.reading.raw import Raw, quoted
from lately.events.reading.times import is_clock, looks_like_times, parse_time
from lately.events.reading.values import as_numbers, cleaned

ROLES = ("user", "item", "rating", "time", "event", "quantity", "status", "title", "category", "order")
_NOT_THE_EVENT = "birth|dob|release|publi|sign|regist|join|since|expir|due|deliver|ship|cancel|refund|first"


def find_columns(raw: Raw, options: ReadOptions, roles: Sequence[str] = ROLES) -> dict[str, str]:
    given = {
        role: _given(raw, role, options.get(f"{role}_column"))
        for role in ROLES
        if options.get(f"{role}_column") is not None
    }
    found = {role: name for role, name in given.items() if name}
    if len(set(found.values())) < len(found):
        raise InputError(f"{raw.name}: one column cannot be two of {', '.join(found)}. Give each its own.")
    if raw.named:
        for role in roles:
            if role not in given and (name := _by_name(raw, role, found, options)):
                found[role] = name
    else:
        found = _by_content(raw, found, given.keys() - found.keys()) | found
    for role in ("user", "item"):
        if role not in found:
            raise InputError(
                f"{raw.name}: cannot tell which column is the {role}, among {quoted(raw.head.columns, 30)}. "
                + (
                    f"Name it with --{role}-column."
                    if raw.head.width > 1
                    else "Give a table with a user and an item in each row, and if need be its --separator."
                )
            )
    found = {role: found[role] for role in roles if role in found}
    if "time" in found:
        clocks = [
            n for group in matches(NAMES["time"], raw.head.columns) for n in group if n != found["time"]
        ]
        found |= {"clock": name for name in clocks if is_clock(raw.head[name])}
    return found


def _given(raw: Raw, role: str, asked: object) -> str | None:
    names, text = raw.head.columns, str(asked)
    if text in names and raw.named and isinstance(asked, str):
        return text
    if text.lower() in ("none", "false", "") and role not in ("user", "item"):
        return None
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return names[int(text) - 1]
    if len(alike := [name for name in names if plain(name) == plain(text)]) == 1:
        return alike[0]
    raise InputError(
        f"{raw.name} has no column {quoted([text])}. "
        f"Give --{role}-column one of {quoted(names, 30)}, or a position from 1 to {len(names)}."
    )


def _tie(raw: Raw, role: str, names: Sequence[str]) -> InputError:
    options = "--user-column and --item-column" if role == "user or the item" else f"--{role}-column"
    either = " or ".join(quoted([name]) for name in names[:6])
    return InputError(f"{raw.name}: the {role} could be {either}. Choose with {options}.")


def _by_name(raw: Raw, role: str, found: dict[str, str], options: ReadOptions) -> str | None:
    head = raw.head
    free = [name for name in head.columns if name not in found.values()]
    if role not in ("item", "category") and not any(
        head[n].dtype == pl.List for r, n in found.items() if r == "item"
    ):
        free = [name for name in free if head[name].dtype != pl.List or role == "user"]
    if role == "order" and "status" not in found:
        return None
    if role == "title" and matches(["(review)?(text|body)|review"], free):
        free = [name for name in free if plain(name) not in ("title", "description")]  # the review's own
    groups = matches(NAMES[role], free)
    if role == "time":
        groups = [[name for name in group if not is_clock(head[name])] for group in groups]
        dated = (n for n in free if not re.search(_NOT_THE_EVENT, plain(n)) and _dated(head[n]))
        groups = [group for group in groups if group] or [list(dated)]
        if len(groups[0]) > 1:
            groups[0] = _finest_if_agreed(
                head, [n for n in groups[0] if looks_like_times(head[n])] or groups[0]
            )
    if role == "event" and not options.get("event_weights"):
        groups = [
            group
            for group in groups
            if plain(group[0]) not in ("type", "kind") or known_share(head[group[0]]) > 0.5
        ]
    if role in ("title", "category"):
        groups = [
            [
                n
                for n in group
                if not as_numbers(head[n]).is_finite().all()
                or head[n].dtype == pl.List
                or not head[n].count()
            ]
            for group in groups
        ]
    names = next(filter(None, groups), [])
    if len(names) > 1 and role in ("user", "item", "rating", "time", "event", "quantity"):
        raise _tie(raw, role, names)
    return names[0] if names else None


def _dated(column: pl.Series) -> bool:
    """A number counts only under a name that speaks of time: an id or a phone number can look like one."""
    timely = re.search("time|date|(at|ts)$", plain(column.name))
    return bool(timely or not as_numbers(column.head(5)).is_finite().all()) and looks_like_times(column)


def _finest_if_agreed(head: pl.DataFrame, names: list[str]) -> list[str]:
    """A day and a timestamp of the same event are no tie."""
    with suppress(InputError):
        rows = [[parse_time(v) for v in row] for row in head.select(names).drop_nulls().head(20).rows()]
        exact = [n for at, n in enumerate(names) if any(row[at] % DAY for row in rows)]
        if len(exact) == 1 and all(max(row) - min(row) < 1.5 * DAY for row in rows):
            return exact
        if rows and all(max(row) - min(row) < 10**6 for row in rows):
            return names[:1]
    return names


def _by_content(raw: Raw, given: dict[str, str], absent: set[str]) -> dict[str, str]:
    """Without names, ids come first, user before item, and the rest is told by its values."""
    head, found = raw.head, dict(given)
    free = [name for name in head.columns if name not in given.values() and head[name].count()]
    wanted = [role for role in ("user", "item") if role not in given]

    def take(role: str, names: list[str]) -> None:
        if role in found or role in absent or not names or len(free) <= len(wanted):
            return
        if len(names) > 1:
            raise _tie(raw, role, names)
        found[role] = free.pop(free.index(names[0]))

    dates = [name for name in free if looks_like_times(head[name])]
    take(
        "time",
        [n for n in dates if n not in free[: len(wanted)]]
        or dates[:1] * (len(free) > 3 or _worded(head, dates)),
    )
    if (
        len(free) > len(wanted) > 0
        and _counts_rows(head[free[0]])
        and not _like_ratings(head[free[len(wanted)]])
    ):
        free.pop(0)
    take("event", [name for name in free[len(wanted) :] if known_share(head[name]) > 0.5])
    fractions = [
        name
        for name in free
        if (as_numbers(head[name]) % 1 > 0).fill_null(False).cast(pl.Int8).mean()
        and as_numbers(head[name]).is_finite().all()
    ]
    ids = [name for name in free if name not in fractions][: len(wanted)]
    ids = ids if len(ids) == len(wanted) else free[: len(wanted)]
    take("rating", [name for name in free if name not in ids and _like_ratings(head[name])])
    others = [name for name in free if name not in ids]
    if wanted and len([name for name in others if name not in fractions and not _worded(head, [name])]) > 1:
        raise _tie(
            raw, "user or the item" if len(wanted) > 1 else wanted[0], [n for n in free if n not in fractions]
        )
    asins = [cleaned(head[name]).str.contains(r"^(B0[0-9A-Z]{8}|\d{9}[\dX])$").all() for name in ids]
    if asins == [True, False] and cleaned(head[ids[1]]).str.contains("^A[0-9A-Z]{8,}$").all():
        ids.reverse()  # Amazon's ratings files put the product first
    if others:
        raw.notes.append(f"Did not use {', '.join(others)}.")
    return found | dict(zip(wanted, ids, strict=False))


def _worded(head: pl.DataFrame, names: list[str]) -> bool:
    return any(cleaned(head[name]).str.contains(r"\S[ :/]\S|\d-\d\d?-\d").any() for name in names)


def _counts_rows(column: pl.Series) -> bool:
    numbers = as_numbers(column)
    return len(numbers) > 2 and numbers[0] in (0, 1) and (numbers.diff().drop_nulls() == 1).all()


def _like_ratings(column: pl.Series) -> bool:
    """Whole or half steps up to 10. Prices have cents, and quantities are mostly 1."""
    numbers = as_numbers(column).drop_nulls()
    fitting = (numbers.abs() <= 10) & (numbers * 2 % 1 == 0)
    if (
        not len(numbers)
        or fitting.sum() < len(numbers) - numbers.is_infinite().sum()
        or fitting.sum() * 2 <= len(numbers)
    ):
        return False
    ones, twos, fours = (int((numbers == value).sum()) for value in (1, 2, 4))
    return not (
        len(numbers) >= 10 and numbers.min() == 1 and ones * 5 > len(numbers) * 2 and ones > twos >= fours
    )
