"""What the store's erasures, merges, retention and exports mean for impact. They run in its transactions."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import sqlalchemy as sql
from pydantic import BaseModel

from lately.events.histories import DAY, moment
from lately.events.ids import Id
from lately.model.facts.journal import clock
from lately.serve.store.impact import tables, totals
from lately.serve.store.impact.tables import (
    SEPARATOR,
    Arm,
    Database,
    Experiment,
    changes,
    experiments,
    head,
    lists,
    members,
    outcomes,
)

CHANGES_KEPT = 7 * DAY
"""As long as a replica that is cut off from the store might hold on to its lists."""


class RecordedList(BaseModel):
    list_id: str
    timestamp: datetime
    placement: str
    arm: Arm
    items: list[Id]


class Membership(BaseModel):
    """A user's part in one experiment, with what they have done `since` their first list in it."""

    experiment: int
    arm: Arm
    since: datetime
    events: int
    value: float


def erase(connection: sql.Connection, digest: str) -> None:
    """Remove a user's lists, outcomes and arms, and take them out of every total."""
    _note_change(connection, digest, merged_into=None)
    connection.execute(changes.update().where(changes.c.merged_into == digest).values(merged_into=None))
    connection.execute(members.delete().where(members.c.user_digest == digest))
    totals.remove_outcomes(connection, outcomes.c.user_digest == digest)
    totals.remove_lists(connection, lists.c.user_digest == digest)


def merge(connection: sql.Connection, database: Database, visitor: str, user: str) -> None:
    """Give a user the visitor's lists and outcomes, and the visitor's arm if they have none."""
    old = database.digest(visitor)
    new = database.digest(user)
    _note_change(connection, old, merged_into=new)
    for joining in connection.execute(members.select().where(members.c.user_digest == old)).all():
        _merge_member(connection, joining, user, new)
    connection.execute(members.delete().where(members.c.user_digest == old))
    for table in (lists, outcomes):
        connection.execute(table.update().where(table.c.user_digest == old).values(user_digest=new))
    totals.credit_again(connection, outcomes.c.user_digest == new)


def trim(connection: sql.Connection, before: int) -> None:
    """Remove the lists and outcomes before a time, and the arms of users who then have no list."""
    tables.lock(connection)
    old = lists.c.id < tables.id_prefix(before)
    has_later = sql.exists().where(lists.c.user_digest == members.c.user_digest, lists.c.time_us >= before)
    has_old = members.c.user_digest.in_(sql.select(lists.c.user_digest).where(old))
    connection.execute(members.delete().where(has_old, ~has_later))
    totals.remove_outcomes(connection, outcomes.c.time_us < before)
    totals.remove_lists(connection, old)


def export(
    connection: sql.Connection, digest: str, item_id: Callable[[str], Id]
) -> dict[str, list[RecordedList] | list[Membership]]:
    """A user's recorded `lists`, and their arm in each of the `experiments`."""
    shown = lists.select().where(lists.c.user_digest == digest).order_by(lists.c.time_us)
    joined = members.select().where(members.c.user_digest == digest).order_by(members.c.experiment)
    return {
        "lists": [
            RecordedList(
                list_id=row.id,
                timestamp=moment(row.time_us),
                placement=row.placement,
                arm=row.arm,
                items=list(map(item_id, row.item_ids.split(SEPARATOR)[1:-1])),
            )
            for row in connection.execute(shown)
        ],
        "experiments": [
            Membership(
                experiment=row.experiment,
                arm=row.arm,
                since=moment(row.since_us),
                events=row.events,
                value=row.value,
            )
            for row in connection.execute(joined)
        ],
    }


def _merge_member(connection: sql.Connection, visitor: sql.Row[Any], user: str, digest: str) -> None:
    theirs = sql.and_(members.c.user_digest == digest, members.c.experiment == visitor.experiment)
    own = connection.execute(members.select().where(theirs)).first()
    if own is None:
        share = sql.select(experiments.c.share).where(experiments.c.number == visitor.experiment)
        drawn = Experiment(visitor.experiment, connection.execute(share).scalar_one()).draw(user)
        heir = visitor._asdict() | {"user_digest": digest, "inherited": visitor.arm != drawn}
        connection.execute(members.insert().values(heir))
    else:
        crossed = own.crossed or visitor.crossed or own.arm != visitor.arm
        since = min(own.since_us, visitor.since_us)
        connection.execute(members.update().where(theirs).values(crossed=crossed, since_us=since))


def _note_change(connection: sql.Connection, digest: str, merged_into: str | None) -> None:
    """This also takes the tables' lock."""
    now = clock()
    connection.execute(head.update().values(last_change=head.c.last_change + 1))
    number = sql.select(head.c.last_change).scalar_subquery()
    change = changes.insert().values(number=number, time_us=now, user_digest=digest, merged_into=merged_into)
    connection.execute(change)
    connection.execute(changes.delete().where(changes.c.time_us < now - CHANGES_KEPT))
