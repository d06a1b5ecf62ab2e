"""The impact for `lately impact`: read without a service, and shown as a table or as one offline page."""

import os
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from lately.errors import InputError
from lately.methods import load
from lately.report import charts
from lately.report.page import callout, facts, note, section, side_by_side, table, write_page
from lately.serve.impact.outcomes import known_events, tally
from lately.serve.impact.summary import Impact, PlacementCredit, summarize
from lately.serve.store import Store, StoreDown
from lately.serve.store.database import check_exists
from lately.serve.store.impact.totals import CREDIT_DAYS
from lately.serve.store.sync import Refused, caught_up
from lately.serve.view import View
from lately.wording import counted

_MOST_LINES = 6
_ARM_COLUMNS = {
    "arm": "The model's users get its lists, and the holdout gets the trending list.",
    "users": "Those who have had a recorded list.",
    "active users": "Those whose measure is not 0.",
    "events": "All since each user's first recorded list, less returns.",
    "value": "What those events were worth, less returns.",
    "per user": "The measure divided by the users. The lift compares these two figures.",
}
_PLACEMENT_COLUMNS = {
    "placement": "Where the lists were shown.",
    "lists": "How many were recorded.",
    "clicked": "The lists that have an event credited to them.",
    "click rate": "Clicked lists, in percent of all.",
    "credited events": f"Events that name a list, or follow one with their item within {CREDIT_DAYS} days.",
    "credited value": "What those events were worth, less returns.",
}


def read_impact(model_file: Path | None, address: str | Path) -> Impact:
    """With the events of the model and the store, or else with those that the service has counted."""
    model = load(model_file) if model_file else None
    check_exists(address)
    try:
        with closing(Store(address)) as store:
            if model is not None:
                view = View.of(model.with_state(caught_up(model.state, store).state))
                tally(store, partial(known_events, view))
            with store.transaction(write=False) as connection:
                return summarize(connection)
    except Refused:
        raise InputError(f"{model_file} is served with another store. Give the service's --store.") from None
    except StoreDown as error:
        raise InputError(f"Cannot read the store: {error}.") from None


def placements_table(placements: list[PlacementCredit]) -> pl.DataFrame:
    names = [name.replace(" ", "_") for name in _PLACEMENT_COLUMNS]
    return pl.DataFrame({name: [getattr(one, name) for one in placements] for name in names})


def write_impact(impact: Impact, path: str | os.PathLike[str], source: str) -> None:
    parts = [callout(impact.verdict), _experiment(impact), _placements(impact.placements)]
    write_page(path, "Impact", *parts, source=source)


def _experiment(impact: Impact) -> str:
    if impact.started is None:
        return ""
    has_interval = impact.lift_low is not None
    headline = {
        "Lift": "unknown" if impact.lift is None else f"{impact.lift:+.1%}",
        "95% interval": f"{impact.lift_low:+.1%} to {impact.lift_high:+.1%}" if has_interval else "too early",
        "Measure": f"{impact.measure} per user",
        "Held out": f"{100 * impact.holdout:g}%",
        "Period": f"{impact.started.date()} to {impact.ended.date() if impact.ended else 'now'}",
    }
    rows = [(arm, *totals.model_dump().values()) for arm, totals in impact.arms.items()]
    arms = pl.DataFrame(rows, list(_ARM_COLUMNS), orient="row", strict=False)
    return section(
        "The model against the trending list",
        facts(headline),
        table(arms, digits=2, legend=_ARM_COLUMNS),
        note(
            "The interval holds however often you look. "
            f"{counted(impact.crossed_over, 'user')} saw both arms, and each counts in their first."
        ),
    )


def _placements(placements: list[PlacementCredit]) -> str:
    if not placements:
        return section("Placements", "No list has been asked for with a placement.")
    figures = placements_table(placements).with_columns(pl.col("click_rate") * 100)
    figures.columns = list(_PLACEMENT_COLUMNS)
    return section(
        "Placements",
        "Credited value is not extra revenue: much of it would have come without any list. "
        "It tells placements apart, and only the lift tells what the model adds.",
        table(figures, digits=2, legend=_PLACEMENT_COLUMNS),
        _by_day(placements[:_MOST_LINES]),
    )


def _by_day(placements: list[PlacementCredit]) -> str:
    first = min(one.days[0].day for one in placements)
    last = max(one.days[-1].day for one in placements)
    if first == last:
        return ""
    calendar = [first + timedelta(days) for days in range((last - first).days + 1)]

    def chart(figure: str, label: str, scale: int, if_quiet: float) -> str:
        series = {}
        for one in placements:
            by_day = {day.day: scale * getattr(day, figure) for day in one.days}
            series[one.placement] = [by_day.get(day, if_quiet) for day in calendar]
        return charts.lines(calendar, series, x_label="day", y_label=label, width=charts.HALF, from_zero=True)

    return side_by_side(
        chart("lists", "lists", scale=1, if_quiet=0),
        chart("click_rate", "click rate, %", scale=100, if_quiet=float("nan")),
        chart("credited_value", "credited value", scale=1, if_quiet=0),
    )
