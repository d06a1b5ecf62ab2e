"""Crediting outcomes to lists, and the running totals. Whatever changes a list or an outcome comes here.

Each function takes the rows to work on as a condition, and runs under the tables' lock.
"""

from collections.abc import Collection

import sqlalchemy as sql

from lately.events.histories import DAY, HOUR
from lately.serve.store.impact import tables
from lately.serve.store.impact.tables import SEPARATOR, days, experiments, hours, lists, members, outcomes

CREDIT_DAYS = 7
"""An event without a `list_id` is credited to a list that showed the item at most this long before."""
CHECKSUM_MODULUS = 2**31 - 1

Condition = sql.ColumnElement[bool]


def count_new_outcomes(connection: sql.Connection, which: Condition) -> None:
    """For outcomes that have just been inserted."""
    _add_checksums(connection, which, 1)
    _credit(connection, which)
    _add_credits(connection, which, 1)
    sum_members(connection, _users_of(connection, which))


def credit_again(connection: sql.Connection, which: Condition) -> None:
    """For outcomes whose users have got lists that they lacked."""
    users = _users_of(connection, which)
    if users:
        _add_credits(connection, which, -1)
        _credit(connection, which)
        _add_credits(connection, which, 1)
        sum_members(connection, users)


def remove_outcomes(connection: sql.Connection, which: Condition) -> None:
    users = _users_of(connection, which)
    if users:
        _add_checksums(connection, which, -1)
        _add_credits(connection, which, -1)
        connection.execute(outcomes.delete().where(which))
        connection.execute(hours.delete().where(hours.c.checksum == 0))
        sum_members(connection, users)


def remove_lists(connection: sql.Connection, which: Condition) -> None:
    """Their outcomes stay, with an id that joins no list, and so count toward no day."""
    _add_credits(connection, outcomes.c.credited_list.in_(sql.select(lists.c.id).where(which)), -1)
    day = (lists.c.time_us // DAY).label("day")
    counts = sql.select(day, lists.c.placement, -sql.func.count()).where(which).group_by(day, "placement")
    removed = connection.execute(counts).all()
    if removed:
        tables.add_to(connection, days, ["lists"], removed)
        connection.execute(lists.delete().where(which))
        connection.execute(days.delete().where(days.c.lists == 0))


def sum_members(connection: sql.Connection, users: Collection[str | None]) -> None:
    """Sum afresh what these users have done in each experiment, credited or not."""
    ended = sql.exists().where(
        experiments.c.number == members.c.experiment, experiments.c.ended_us < outcomes.c.time_us
    )
    theirs = sql.and_(
        outcomes.c.user_digest == members.c.user_digest,
        outcomes.c.time_us >= members.c.since_us,
        ~ended.correlate_except(experiments),
    )

    def total(column: sql.Column[float]) -> sql.ScalarSelect[float]:
        return sql.select(sql.func.coalesce(sql.func.sum(column), 0)).where(theirs).scalar_subquery()

    update = members.update().values(events=total(outcomes.c.sign), value=total(outcomes.c.value))
    named = [user for user in users if user is not None]
    for start in range(0, len(named), tables.BLOCK):
        connection.execute(update.where(members.c.user_digest.in_(named[start : start + tables.BLOCK])))


def _users_of(connection: sql.Connection, which: Condition) -> Collection[str | None]:
    return connection.scalars(sql.select(outcomes.c.user_digest).where(which).distinct()).all()


def _credit(connection: sql.Connection, which: Condition) -> None:
    """An event goes to the list that it names, or else to the latest that showed it the item.

    A return goes where its purchase went, however much later it comes.
    """
    find = sql.func.instr if connection.dialect.name == "sqlite" else sql.func.strpos
    named = sql.select(lists.c.id).where(lists.c.id == outcomes.c.named_list)
    shown = sql.select(lists.c.id).where(
        lists.c.user_digest == outcomes.c.user_digest,
        lists.c.time_us.between(outcomes.c.time_us - CREDIT_DAYS * DAY, outcomes.c.time_us),
        find(lists.c.item_ids, SEPARATOR + outcomes.c.item_id + SEPARATOR) > 0,
    )
    latest_shown = shown.order_by(lists.c.time_us.desc()).limit(1)
    credited = sql.func.coalesce(named.scalar_subquery(), latest_shown.scalar_subquery())
    connection.execute(outcomes.update().where(which, outcomes.c.sign > 0).values(credited_list=credited))

    earlier = outcomes.alias("earlier")
    purchases = sql.select(earlier.c.credited_list).where(
        earlier.c.user_digest == outcomes.c.user_digest,
        earlier.c.item_id == outcomes.c.item_id,
        earlier.c.time_us <= outcomes.c.time_us,
        earlier.c.sign > 0,
    )
    # A look at the product's page before sending it back has no value, and is not the purchase.
    purchase = purchases.order_by((earlier.c.value > 0).desc(), earlier.c.time_us.desc()).limit(1)
    credited = sql.func.coalesce(purchase.scalar_subquery(), named.scalar_subquery())
    connection.execute(outcomes.update().where(which, outcomes.c.sign < 0).values(credited_list=credited))


def _add_credits(connection: sql.Connection, which: Condition, sign: int) -> None:
    """Add to the days' totals what these outcomes bring to all the others, or with -1 take it away."""
    by_list = (
        sql.select(
            outcomes.c.credited_list.label("list_id"),
            sql.func.count().filter(outcomes.c.sign > 0).label("clicks"),
            sql.func.sum(outcomes.c.sign).label("events"),
            sql.func.sum(outcomes.c.value).label("value"),
        )
        .where(which)
        .group_by(outcomes.c.credited_list)
        .subquery()
    )
    every = outcomes.alias("every")
    all_clicks = sql.select(sql.func.count()).where(every.c.credited_list == lists.c.id, every.c.sign > 0)
    has_only_these = sql.and_(by_list.c.clicks > 0, by_list.c.clicks == all_clicks.scalar_subquery())
    day = (lists.c.time_us // DAY).label("day")
    sums = sql.select(
        day,
        lists.c.placement,
        sign * sql.func.count().filter(has_only_these),
        sign * sql.cast(sql.func.sum(by_list.c.events), sql.BigInteger),
        sign * sql.func.sum(by_list.c.value),
    ).join_from(by_list, lists, lists.c.id == by_list.c.list_id)
    rows = connection.execute(sums.group_by(day, "placement")).all()
    tables.add_to(connection, days, ["clicked", "events", "value"], rows)


def _add_checksums(connection: sql.Connection, which: Condition, sign: int) -> None:
    hour = (outcomes.c.time_us // HOUR).label("hour")
    checksum = sql.cast(sql.func.sum(outcomes.c.key % CHECKSUM_MODULUS), sql.BigInteger)
    rows = connection.execute(sql.select(hour, sign * checksum).where(which).group_by(hour)).all()
    tables.add_to(connection, hours, ["checksum"], rows)
