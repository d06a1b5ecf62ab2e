"""What `GET /impact` and `lately impact` say. It is read from the running totals, never from the lists."""

from collections.abc import Sequence
from datetime import date, datetime
from itertools import groupby
from typing import Any, Literal

import sqlalchemy as sql
from pydantic import BaseModel, Field

from lately.events.histories import DAY, moment
from lately.serve.impact.lift import LIFT_SOUGHT, Lift, Sample, Status, estimate_lift
from lately.serve.store.impact.tables import DECIMALS, Arm, days, experiments, members

Measure = Literal["value", "events"]
ARMS: tuple[Arm, Arm] = ("model", "holdout")


class ArmTotals(BaseModel):
    """All that an arm's users did after their first recorded list, credited or not, less returns."""

    users: int = 0
    active_users: int = Field(default=0, description="Those whose measure is not 0.")
    events: int = 0
    value: float = 0
    per_user: float | None = Field(default=None, description="The mean of the measure.")


class Credit(BaseModel):
    """What followed lists. Much of it would have come without them, so it is no extra revenue."""

    lists: int
    clicked: int = Field(description="The lists that have an event credited to them.")
    click_rate: float
    credited_events: int
    credited_value: float


class DayCredit(Credit):
    day: date = Field(description="When the lists were shown, in UTC.")


class PlacementCredit(Credit):
    placement: str
    days: list[DayCredit]


class Impact(BaseModel):
    verdict: str
    status: Status | Literal["no_experiment"] = "no_experiment"
    measure: Measure = Field(default="events", description="`events` where no event has a value.")
    lift: float | None = Field(default=None, description="Over the trending list. 0.5 is half as much again.")
    lift_low: float | None = Field(default=None, description="With `lift_high`, a 95% interval.")
    lift_high: float | None = None
    users_needed: int | None = Field(default=None, description="How many more, to find a lift of 20%.")
    holdout: float = 0
    started: datetime | None = None
    ended: datetime | None = None
    crossed_over: int = Field(default=0, description="Users who have seen both arms. They keep their first.")
    arms: dict[Arm, ArmTotals]
    placements: list[PlacementCredit]


def summarize(connection: sql.Connection, n_days: int | None = None) -> Impact:
    """The latest experiment, and each placement's totals with its latest `n_days` days."""
    placements = _placements(connection, n_days)
    experiment = connection.execute(experiments.select().order_by(experiments.c.number.desc())).first()
    if experiment is None:
        return Impact(
            verdict="No users are held out, so the lift is unknown: serve with a holdout to measure it.",
            arms={arm: ArmTotals() for arm in ARMS},
            placements=placements,
        )

    in_experiment = members.c.experiment == experiment.number
    has_values = connection.scalar(sql.select(sql.exists().where(in_experiment, members.c.value != 0)))
    measure: Measure = "value" if has_values else "events"
    sums = _sums_by_arm(connection, in_experiment, measure)
    samples = {arm: _sample(sums.get(arm)) for arm in ARMS}
    lift = estimate_lift(samples["model"], samples["holdout"], experiment.share)
    has_ended = experiment.ended_us is not None
    return Impact(
        verdict=verdict(lift, measure, sum(sample.users for sample in samples.values()), has_ended),
        status=lift.status,
        measure=measure,
        lift=lift.estimate,
        lift_low=lift.low,
        lift_high=lift.high,
        users_needed=lift.users_needed,
        holdout=experiment.share,
        started=moment(experiment.started_us),
        ended=moment(experiment.ended_us) if has_ended else None,
        crossed_over=sum(row.crossed for row in sums.values()),
        arms={arm: _arm_totals(sums.get(arm)) for arm in ARMS},
        placements=placements,
    )


def lists_by_day(connection: sql.Connection) -> dict[int, int]:
    sums = sql.select(days.c.day, sql.func.sum(days.c.lists)).group_by(days.c.day)
    return {day: int(lists) for day, lists in connection.execute(sums)}


def verdict(lift: Lift, measure: Measure, users: int, has_ended: bool) -> str:
    """One sentence."""
    if lift.status == "too_early":
        opening = "The experiment ended too early" if has_ended else "It is too early"
        opening += " to tell whether the model beats the trending list"
        if lift.users_needed is None:
            return f"{opening}: {_why_nothing_is_known(users)}."
        wanted = f"about {_roughly(lift.users_needed):,} more users than the {users:,} so far"
        return f"{opening}: finding a lift of {LIFT_SOUGHT:.0%} takes {wanted}."

    assert lift.estimate is not None
    interval = f"95% interval {lift.low:+.1%} to {lift.high:+.1%}, over {users:,} users"
    if lift.status == "no_difference":
        finding = "The model and the trending list show no clear difference"
        return f"{finding} in {measure} per user: {lift.estimate:+.1%} ({interval})."
    direction = "more" if lift.status == "better" else "less" if measure == "value" else "fewer"
    gain = f"{abs(lift.estimate):.1%} {direction} {measure}"
    return f"The model brings {gain} per user than the trending list ({interval})."


def _why_nothing_is_known(users: int) -> str:
    if users:
        return "no user has done anything since their first recorded list"
    return "no user has had a list with a placement"


def _roughly(count: int) -> int:
    """To two significant digits."""
    return round(count, 2 - len(str(count)))


def _sums_by_arm(
    connection: sql.Connection, in_experiment: sql.ColumnElement[bool], measure: Measure
) -> dict[str, sql.Row[Any]]:
    outcome = sql.cast(members.c[measure], sql.Double)
    square = outcome * outcome
    sums = sql.select(
        members.c.arm,
        sql.func.count().label("users"),
        sql.func.count().filter(outcome != 0).label("active"),
        sql.func.count().filter(members.c.crossed).label("crossed"),
        sql.func.sum(members.c.events).label("events"),
        sql.func.sum(members.c.value).label("value"),
        sql.func.sum(outcome).label("total"),
        sql.func.sum(square).label("squares"),
        sql.func.sum(square * square).label("fourth_powers"),
    )
    return {row.arm: row for row in connection.execute(sums.where(in_experiment).group_by(members.c.arm))}


def _sample(sums: sql.Row[Any] | None) -> Sample:
    if sums is None:
        return Sample()
    return Sample(sums.users, sums.active, round(sums.total, DECIMALS), sums.squares, sums.fourth_powers)


def _arm_totals(sums: sql.Row[Any] | None) -> ArmTotals:
    if sums is None:
        return ArmTotals()
    return ArmTotals(
        users=sums.users,
        active_users=sums.active,
        events=int(sums.events),
        value=round(sums.value, DECIMALS),
        per_user=sums.total / sums.users,
    )


def _placements(connection: sql.Connection, n_days: int | None) -> list[PlacementCredit]:
    found = []
    rows = connection.execute(days.select().order_by(days.c.placement, days.c.day))
    for placement, group in groupby(rows, lambda row: row.placement):
        all_days = list(group)
        latest = all_days[-n_days:] if n_days else all_days
        by_day = [DayCredit(day=moment(row.day * DAY).date(), **_credit([row])) for row in latest]
        found.append(PlacementCredit(placement=placement, days=by_day, **_credit(all_days)))
    return sorted(found, key=lambda credit: -credit.lists)


def _credit(rows: Sequence[sql.Row[Any]]) -> dict[str, Any]:
    lists = sum(row.lists for row in rows)
    clicked = sum(row.clicked for row in rows)
    return {
        "lists": lists,
        "clicked": clicked,
        "click_rate": clicked / lists,
        "credited_events": sum(row.events for row in rows),
        "credited_value": round(sum(row.value for row in rows), DECIMALS),
    }
