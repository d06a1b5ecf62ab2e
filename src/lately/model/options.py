"""What each option of a list is for, as the command's help and the service's schema say it.

The command starts quickly only as long as this imports nothing heavy.
"""

import re
from collections.abc import Iterable

from lately.errors import InputError
from lately.wording import quoted

CALL_NOTES = "lately.calls"
"""The logger for notes on one call's options, of which a service would else log thousands."""

# In triple quotes, so that rewording one leaves the caches in model files valid: see `storage._source_key`.
HELP = {
    "allow": """Only these items.""",
    "deny": """Not these items.""",
    "category": """Only items in one of these categories.""",
    "active_within": """Only items with an event this recent, as in 30d.""",
    "max_per_category": """At most so many items of one category.""",
    "where": """Only items for which all these hold, as in price<20 or brand=Acme.""",
    "boost": """Raise what matches by a factor above 1, or lower it by one below.""",
    "pin": """These items first, in this order.""",
    "offset": """Skip so many places, for a later page.""",
}
_BOOST = re.compile(r"(.*[=<>].*)[:=]\s*([0-9]*\.?[0-9]+)\s*", re.DOTALL)


def boosts_in(texts: Iterable[str]) -> dict[str, float]:
    """Boosts as a command line or a query string spells them: a condition, a colon and a factor."""
    factors: dict[str, float] = {}
    for text in texts:
        parts = _BOOST.fullmatch(text)
        if parts is None:
            raise InputError(
                f"Cannot read the boost {quoted([text])}. Write it like brand=Acme:2.",
                field="boost",
            )
        factors[parts[1]] = factors.get(parts[1], 1) * float(parts[2])
    return factors
