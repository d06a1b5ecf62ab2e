"""The log of facts."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sql

from lately.errors import InputError
from lately.model.facts.decisions import erased_at
from lately.model.facts.gate import SAMPLE
from lately.model.facts.journal import FACTS, Action, Checkpoint, Fact, clock, digest, framed, new_key
from lately.serve.store.database import Database, StoreDown
from lately.serve.store.impact import tables as impact
from lately.serve.store.impact import upkeep

VERSION = 3
_BLOCK = 10_000
"""The most facts in one statement. SQLite takes 32,766 parameters."""
_BLANK = "blank"
"""The action of an erased event. Its key stays, so that a late retry does not bring it back."""

_schema = sql.MetaData()
_head = sql.Table(
    "lately_store",
    _schema,
    sql.Column("version", sql.Integer, nullable=False),
    sql.Column("salt", sql.Text, nullable=False),
    sql.Column("last_seq", sql.BigInteger, nullable=False),
    sql.Column("last_at_us", sql.BigInteger),
)
# A column's key is its field in `Fact`.
_log = sql.Table(
    "lately_log",
    _schema,
    sql.Column("seq", sql.BigInteger, primary_key=True, autoincrement=False),
    sql.Column("key", sql.Text, nullable=False, unique=True),
    sql.Column("action", sql.Text, nullable=False),
    sql.Column("user_id", sql.Text, key="user"),
    sql.Column("item_id", sql.Text, key="item"),
    sql.Column("rating", sql.Double),
    sql.Column("type", sql.Text),
    sql.Column("time_us", sql.BigInteger, key="time"),
    sql.Column("quantity", sql.Double),
    sql.Column("at_us", sql.BigInteger, key="at"),
    sql.Column("value", sql.Double),
    sql.Column("list_id", sql.Text),
    sql.Column("detail", sql.Text),
    sql.Index("ix_lately_log_user_id", "user"),
)
# Events of the served model, by which a start can tell whether its model belongs with this store.
_sample = sql.Table(
    "lately_sample",
    _schema,
    sql.Column("user_id", sql.Text, key="user"),
    sql.Column("item_id", sql.Text, key="item"),
    sql.Column("time_us", sql.BigInteger, key="time"),
    sql.Column("part", sql.Integer),
)
SCHEMAS = (_schema, impact.SCHEMA)
"""All the tables of a store."""
_FACT_COLUMNS = [_log.c[name] for name in Fact._fields]
_BLANKED = {name: default for name, default in Fact._field_defaults.items() if name != "at"} | {
    "action": _BLANK
}


class Tail(NamedTuple):
    """The facts after a place in the log, and the place that they lead to."""

    facts: pl.DataFrame
    checkpoint: Checkpoint


class AlreadyMerged(Exception):
    """The visitor has become another user."""


class Store:
    def __init__(self, address: str | Path, *, salt: str | None = None, model: Path | None = None) -> None:
        """A new store gets `salt`, so that a served model can fill it again. It is as private as `model`."""
        self.salt = salt or new_key()
        self._is_known = False
        self.database = Database.at(address, self._prepare, model)
        try:
            with self.transaction(write=False):
                self._is_known = True
        except StoreDown as error:
            raise InputError(f"Cannot open the store {self.database.name}: {error}. Check --store.") from None

    def transaction(self, *, write: bool = True) -> AbstractContextManager[sql.Connection]:
        return self.database.transaction(write=write)

    def digest(self, text: str) -> str:
        return digest(self.salt, text)

    def append(self, facts: Sequence[Fact], *, erased: Sequence[str] = ()) -> int:
        """Store, all or none, the facts that are new. Return how many, once they are durable.

        `erased` has the ids that the erasures among them name, which spares a search through all ids.
        """
        with self._appending() as (connection, head):
            return self._append(connection, head, facts, erased)

    def merge(self, visitor: str, user: str) -> str:
        """Make the visitor an alias of the user. Return the id that both now go by."""
        with self._appending() as (connection, head):
            user = self._person(connection, user)
            earlier = self._person(connection, visitor)
            if earlier not in (visitor, user):
                raise AlreadyMerged
            if earlier != user:
                self._append(
                    connection,
                    head,
                    [Fact(self._merge_key(visitor), Action.MERGE.value, user=visitor, detail=user)],
                )
            return user

    def after(self, checkpoint: Checkpoint) -> Tail | None:
        """None if `checkpoint` is no place in this log, as after a restore of an older copy."""
        parts = [FACTS.to_frame()]
        start = checkpoint
        with self.transaction(write=False) as connection:
            if self._checked_head(connection).last_seq < start.seq:
                return None
            query = sql.select(_log.c.seq, *_FACT_COLUMNS).where(_log.c.seq >= start.seq).order_by(_log.c.seq)
            for rows in connection.execute(query).partitions(10 * _BLOCK):
                if rows[0].seq == start.seq and rows[0].at != start.at:
                    return None
                checkpoint = Checkpoint(self.salt, rows[-1].seq, rows[-1].at)
                facts = (row[1:] for row in rows if row[0] != start.seq and row[2] != _BLANK)
                parts.append(framed(facts, stored=True))
        return Tail(pl.concat(parts), checkpoint)

    def everything(self) -> Tail:
        tail = self.after(Checkpoint(self.salt))
        assert tail is not None
        return tail

    def is_empty(self, writer: sql.Connection | None = None) -> bool:
        """With a `writer`, it stays so until that transaction ends."""
        if writer is not None:
            return not self._locked_head(writer).last_seq
        with self.transaction(write=False) as connection:
            return not self._checked_head(connection).last_seq

    def trim(self, before: int) -> None:
        """Delete the events from before a time, and what undoes them. Other decisions stay."""
        is_old = (_log.c.action == Action.EVENT.value) & (_log.c.time < before)
        is_old_blank = (_log.c.action == _BLANK) & (_log.c.at < before)
        old = _log.alias()
        old_keys = sql.select(old.c.key).where(old.c.action == Action.EVENT.value, old.c.time < before)
        undoes_old = (_log.c.action == Action.UNDO.value) & _log.c.detail.in_(old_keys)
        # The search holds no lock, and each block holds it only briefly.
        with self.transaction(write=False) as connection:
            numbers = connection.scalars(
                sql.select(_log.c.seq).where(is_old | is_old_blank | undoes_old)
            ).all()
        for start in range(0, len(numbers), _BLOCK):
            with self.transaction() as connection:
                connection.execute(_log.delete().where(_log.c.seq.in_(numbers[start : start + _BLOCK])))
        with self.transaction() as connection:
            connection.execute(_sample.delete().where(_sample.c.time < before))
            upkeep.trim(connection, before)

    def sample(self) -> pl.DataFrame:
        with self.transaction(write=False) as connection:
            return pl.DataFrame(list(map(tuple, connection.execute(_sample.select()))), SAMPLE, orient="row")

    def keep_sample(self, sample: pl.DataFrame) -> None:
        with self._appending() as (connection, _):
            connection.execute(_sample.delete())
            if len(sample):
                connection.execute(_sample.insert(), sample.to_dicts())

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def _appending(self) -> Iterator[tuple[sql.Connection, sql.Row[Any]]]:
        # Numbers from a sequence could commit out of order, and a reader would pass the late ones by.
        # These come from one row, whose lock is held until the commit.
        with self.transaction() as connection:
            yield connection, self._locked_head(connection)

    def _append(
        self,
        connection: sql.Connection,
        head: sql.Row[Any],
        facts: Sequence[Fact],
        erased: Sequence[str] = (),
    ) -> int:
        new = self._new_among(connection, facts)
        if not new:
            return 0
        at = max(clock(), head.last_at_us + 1)
        new = [fact if fact.at else fact._replace(at=at + place) for place, fact in enumerate(new)]
        rows = [fact._asdict() | {"seq": seq} for seq, fact in enumerate(new, head.last_seq + 1)]
        connection.execute(_log.insert(), rows)
        last_at = max(head.last_at_us, *(fact.at for fact in new))
        connection.execute(_head.update().values(last_seq=rows[-1]["seq"], last_at_us=last_at))
        for fact in new:
            if fact.action == Action.MERGE:
                self._merge(connection, fact.user, str(fact.detail))
        self._erase(connection, [fact for fact in new if fact.action == Action.ERASE_USER], "user", erased)
        self._erase(connection, [fact for fact in new if fact.action == Action.ERASE_ITEM], "item", ())
        return len(new)

    def _new_among(self, connection: sql.Connection, facts: Sequence[Fact]) -> list[Fact]:
        """Also deletes the decisions that these replace, so that a stock feed does not grow the log."""
        by_key: dict[str, Fact] = {}
        for fact in facts:
            if fact.action != Action.EVENT:
                by_key.pop(fact.key, None)
            by_key.setdefault(fact.key, fact)
        replaced = []
        for key, at in connection.execute(
            sql.select(_log.c.key, _log.c.at).where(_log.c.key.in_(by_key))
        ).all():
            if by_key[key].action == Action.EVENT or 0 < by_key[key].at <= at:
                del by_key[key]
            else:
                replaced.append(key)
        if replaced:
            connection.execute(_log.delete().where(_log.c.key.in_(replaced)))
        return list(by_key.values())

    def _erase(
        self, connection: sql.Connection, erasures: Sequence[Fact], column: str, ids: Sequence[str]
    ) -> None:
        if not erasures:
            return
        if not ids:
            ids = connection.scalars(
                sql.union(sql.select(_log.c[column]), sql.select(_sample.c[column]))
            ).all()
        found = erased_at(erasures, ids)
        stays = _log.c.action.in_([Action.WITHDRAW.value, Action.RESTORE.value])
        for id_, date in found.items():
            connection.execute(
                _log.update().where(_log.c[column] == id_, _log.c.at < date, ~stays).values(_BLANKED)
            )
            connection.execute(_sample.delete().where(_sample.c[column] == id_))
        if column == "user":
            subjects = (str(fact.detail).partition(":") for fact in erasures)
            digests = {hashed for salt, _, hashed in subjects if salt == self.salt}
            for hashed in sorted(digests | set(map(self.digest, found))):
                upkeep.erase(connection, hashed)

    def _merge(self, connection: sql.Connection, visitor: str, user: str) -> None:
        connection.execute(_sample.update().where(_sample.c.user == visitor).values(user=user))
        upkeep.merge(connection, self, visitor, user)

    def _person(self, connection: sql.Connection, user: str) -> str:
        passed = set()
        while user not in passed:
            passed.add(user)
            merge = sql.select(_log.c.detail).where(_log.c.key == self._merge_key(user))
            user = connection.scalar(merge) or user
        return user

    def _merge_key(self, visitor: str) -> str:
        return f"{Action.MERGE}:{self.digest(visitor)}"

    def _locked_head(self, connection: sql.Connection) -> sql.Row[Any]:
        """Other writers wait from here until the transaction ends."""
        connection.execute(_head.update().values(last_seq=_head.c.last_seq))
        return self._checked_head(connection)

    def _checked_head(self, connection: sql.Connection) -> sql.Row[Any]:
        head = connection.execute(_head.select()).one()
        self._check_salt(head.salt)
        return head

    def _check_salt(self, salt: str) -> None:
        if salt != self.salt:
            raise StoreDown("it has been replaced by another model's store")

    def _prepare(self, connection: sql.Connection) -> None:
        if not sql.inspect(connection).has_table(_head.name):
            _schema.create_all(connection)
            connection.execute(
                _head.insert().values(version=VERSION, salt=self.salt, last_seq=0, last_at_us=0)
            )
        version, salt = connection.execute(sql.select(_head.c.version, _head.c.salt)).one()
        if not self._is_known:
            self.salt = salt
        self._check_salt(salt)
        if version == 2:
            _upgrade_from_2(connection, salt)
        elif version != VERSION:
            raise InputError(f"The store has schema version {version}, not {VERSION}. Upgrade lately.")
        impact.create(connection)


def _upgrade_from_2(connection: sql.Connection, salt: str) -> None:
    """Its entries have no dates. They are dated now, in their order."""
    for column in (_head.c.last_at_us, _log.c.at, _log.c.value, _log.c.list_id, _log.c.detail):
        definition = sql.schema.CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}")
    _sample.create(connection)
    now = clock()
    last_seq = connection.execute(sql.select(_head.c.last_seq)).scalar_one()
    connection.execute(_log.update().values(at=_log.c.seq + (now - last_seq)))
    erasures = _log.update().where(_log.c.action == Action.ERASE_USER.value)
    connection.execute(erasures.values(detail=f"{salt}:" + _log.c.user, user=""))
    connection.execute(_head.update().values(version=VERSION, last_at_us=now))
