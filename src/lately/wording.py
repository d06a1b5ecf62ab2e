"""Counts and users' text as messages word them."""

from collections.abc import Sequence
from typing import Any


def quoted(values: Sequence[Any], most: int = 12) -> str:
    """Users' text for a message: short, and with nothing that a terminal would act on."""
    texts = [repr(text if len(text) <= 60 else text[:60] + "…")[1:-1] for text in map(str, values[:most])]
    return ", ".join(f'"{text}"' for text in texts) + (" …" if len(values) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
