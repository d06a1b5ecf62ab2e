"""Giving users their arm, and recording lists. A request only ever touches memory here."""

import random
import threading
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sql

from lately.events.histories import DAY, SECOND
from lately.events.ids import Id
from lately.model.facts.journal import clock
from lately.serve import metrics
from lately.serve.store.impact import tables, totals
from lately.serve.store.impact.tables import (
    SEPARATOR,
    Arm,
    Database,
    Experiment,
    changes,
    days,
    experiments,
    head,
    lists,
    members,
    outcomes,
)

BUFFER_BYTES = 64 << 20
"""While the store is down, lists wait in this much memory. Later ones are served, but not recorded."""
_ROW_BYTES = 400  # about what Python takes for a list, beside its items
_REPLICA_LAG = 60 * SECOND
"""A replica may serve a visitor under their old id for a moment after another has merged them."""


class ShownList(NamedTuple):
    """A row of `tables.lists`."""

    id: str
    user_digest: str | None
    time_us: int
    placement: str
    arm: Arm | None
    item_ids: str

    @property
    def size(self) -> int:
        return _ROW_BYTES + len(self.item_ids)


class Recorder:
    """`share` of the users are held out. Another share than the store's last starts a new experiment."""

    def __init__(self, database: Database, share: float, start: int | None = None) -> None:
        """`start` dates a new experiment, where lists of the past are to be recorded."""
        self._database = database
        self._waiting: deque[ShownList] = deque()
        self._waiting_bytes = 0
        self._waiting_lock = threading.Lock()
        self._block: list[ShownList] = []  # taken from those waiting, and not yet known to be written
        self._flush_lock = threading.Lock()
        self._inherited: dict[str, Arm] = {}  # by the user's digest
        with tables.writing(database) as connection:
            self.experiment = _current_experiment(connection, share, start or clock())
            self._last_change = connection.execute(sql.select(head.c.last_change)).scalar_one()
            self._load_inherited(connection, sql.true())

    def arm_of(self, user: str | None) -> Arm | None:
        if user is None:
            return None
        if self.experiment is None:
            return "model"
        inherited = self._inherited.get(self._database.digest(user)) if self._inherited else None
        return inherited or self.experiment.draw(user)

    def record(
        self, user: str | None, placement: str, arm: Arm | None, items: Iterable[Id], time: int | None = None
    ) -> str:
        """Return the list's id. It is written at the next `flush`."""
        now = time or clock()
        list_id = f"{tables.id_prefix(now)}{random.getrandbits(40):010x}"
        item_ids = SEPARATOR.join(["", *map(str, items), ""]).replace("\0", "")  # PostgreSQL refuses NUL
        digest = None if user is None else self._database.digest(user)
        shown = ShownList(list_id, digest, now, placement, arm, item_ids)
        with self._waiting_lock:
            if self._waiting_bytes > BUFFER_BYTES:
                metrics.LISTS_DROPPED.inc()
            else:
                self._waiting.append(shown)
                self._waiting_bytes += shown.size
        return list_id

    def flush(self) -> None:
        """Write the lists so far."""
        with self._flush_lock:
            self._write_block()
            left = len(self._waiting)
            while left:
                self._take_block(min(left, tables.BLOCK))
                left -= len(self._block)
                self._write_block()

    def follow_merges(self) -> None:
        """Learn of the arms that visitors have passed on to users, and forget those of erased users."""
        if self.experiment is None:
            return
        with self._flush_lock, self._database.transaction(write=False) as connection:
            last_change = connection.execute(sql.select(head.c.last_change)).scalar_one()
            is_new = changes.c.number > self._last_change
            if last_change > self._last_change:
                for digest in connection.scalars(sql.select(changes.c.user_digest).where(is_new)):
                    self._inherited.pop(digest, None)
                heirs = sql.select(changes.c.merged_into).where(is_new)
                self._load_inherited(connection, members.c.user_digest.in_(heirs))
            self._last_change = last_change

    def _take_block(self, count: int) -> None:
        self._block = [self._waiting.popleft() for _ in range(count)]
        size = sum(shown.size for shown in self._block)
        with self._waiting_lock:
            self._waiting_bytes -= size

    def _write_block(self) -> None:
        if not self._block:
            return
        with tables.writing(self._database) as connection:
            block = self._after_changes(connection, self._block)
            # A try that seemed to fail may have been committed.
            if block and not connection.scalar(sql.select(lists.c.id).where(lists.c.id == block[0].id)):
                _insert(connection, block, self.experiment)
        metrics.LISTS.inc(len(self._block))
        self._block = []

    def _after_changes(self, connection: sql.Connection, block: list[ShownList]) -> list[ShownList]:
        """Without the lists of users who have been erased since, and with merged visitors renamed."""
        recent = changes.select().where(changes.c.time_us >= block[0].time_us - _REPLICA_LAG)
        by_digest = {change.user_digest: change for change in connection.execute(recent.order_by("number"))}
        kept = []
        for shown in block:
            change = by_digest.get(shown.user_digest)
            if change is None:
                kept.append(shown)
            elif change.merged_into is not None:
                kept.append(shown._replace(user_digest=change.merged_into))
            elif shown.time_us > change.time_us:
                kept.append(shown)
        return kept

    def _load_inherited(self, connection: sql.Connection, which: totals.Condition) -> None:
        if self.experiment:
            heirs = sql.select(members.c.user_digest, members.c.arm).where(
                which, members.c.inherited, members.c.experiment == self.experiment.number
            )
            self._inherited.update({row.user_digest: row.arm for row in connection.execute(heirs)})


def _current_experiment(connection: sql.Connection, share: float, now: int) -> Experiment | None:
    last = connection.execute(experiments.select().order_by(experiments.c.number.desc())).first()
    if last is not None and last.ended_us is None:
        if last.share == share:
            return Experiment(last.number, share)
        connection.execute(
            experiments.update().where(experiments.c.number == last.number).values(ended_us=now)
        )
    if not share:
        return None
    number = 1 if last is None else last.number + 1
    connection.execute(experiments.insert().values(number=number, share=share, started_us=now))
    return Experiment(number, share)


def _insert(connection: sql.Connection, block: Sequence[ShownList], experiment: Experiment | None) -> None:
    tables.insert(connection, lists, ShownList._fields, block)
    counts = Counter((shown.time_us // DAY, shown.placement) for shown in block)
    tables.add_to(connection, days, ["lists"], [(*key, count) for key, count in counts.items()])
    if experiment:
        _enroll(connection, block, experiment)
    # Another replica may have counted a click before its list came.
    is_later = outcomes.c.time_us >= block[0].time_us
    if connection.scalar(sql.select(sql.exists().where(is_later))):
        theirs = outcomes.c.user_digest.in_({shown.user_digest for shown in block if shown.user_digest})
        totals.credit_again(connection, is_later & (theirs | outcomes.c.named_list.is_not(None)))


def _enroll(connection: sql.Connection, block: Sequence[ShownList], experiment: Experiment) -> None:
    """A user joins at their first list. A later one from the other arm marks them as crossed over."""
    # The store may have been made anew since the start, or restored from before it.
    begun = [(*experiment, block[0].time_us)]
    tables.insert(connection, experiments, ["number", "share", "started_us"], begun, "ON CONFLICT DO NOTHING")
    first: dict[str, ShownList] = {}
    crossed = set()
    for shown in block:
        if shown.user_digest and first.setdefault(shown.user_digest, shown).arm != shown.arm:
            crossed.add(shown.user_digest)
    rows = [
        (user, experiment.number, shown.arm, shown.time_us, user in crossed) for user, shown in first.items()
    ]
    mark_crossed = (
        "ON CONFLICT (user_digest, experiment) DO UPDATE SET crossed = TRUE "
        f"WHERE excluded.crossed OR excluded.arm <> {members.name}.arm"
    )
    tables.insert(
        connection, members, ["user_digest", "experiment", "arm", "since_us", "crossed"], rows, mark_crossed
    )
