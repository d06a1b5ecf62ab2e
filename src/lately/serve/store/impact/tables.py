"""Impact's tables, in the store's database. They know a user only by the store's salted digest of the id."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import Any, Literal, NamedTuple, Protocol

import sqlalchemy as sql

DECIMALS = 6
"""Of money. What has been added and taken away again leaves dust beyond them."""
SEPARATOR = "\x1f"
"""Stands before and after each item of a recorded list, so that the database can look for one."""

Arm = Literal["model", "holdout"]

SCHEMA = sql.MetaData()


def _key(name: str, kind: Any = sql.BigInteger) -> sql.Column[Any]:
    return sql.Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = sql.BigInteger) -> sql.Column[Any]:
    return sql.Column(name, kind, nullable=False)


def _total(name: str, kind: Any = sql.BigInteger) -> sql.Column[Any]:
    return sql.Column(name, kind, nullable=False, server_default="0")


def _flag(name: str) -> sql.Column[bool]:
    return sql.Column(name, sql.Boolean, nullable=False, server_default=sql.false())


# One row, on which the writers of these tables take turns.
head = sql.Table("lately_impact", SCHEMA, _required("last_change"))

# Recent erasures and merges, for the replicas that still have those users' lists in memory.
changes = sql.Table(
    "lately_impact_changes",
    SCHEMA,
    _key("number"),
    sql.Column("time_us", sql.BigInteger, nullable=False, index=True),
    _required("user_digest", sql.Text),
    sql.Column("merged_into", sql.Text, index=True),  # null for an erasure
)

experiments = sql.Table(
    "lately_experiments",
    SCHEMA,
    _key("number"),
    _required("share", sql.Double),
    _required("started_us"),
    sql.Column("ended_us", sql.BigInteger),
)

# Each user of an experiment, with all that they have done since their first list in it.
members = sql.Table(
    "lately_experiment_users",
    SCHEMA,
    _key("user_digest", sql.Text),
    _key("experiment"),
    _required("arm", sql.Text),
    _required("since_us"),
    _flag("inherited"),  # a merge gave them this arm, and they would draw the other
    _flag("crossed"),  # they have seen both arms
    _total("events"),
    _total("value", sql.Double),
)

lists = sql.Table(
    "lately_lists",
    SCHEMA,
    _key("id", sql.Text),  # in order of time: see `id_prefix`
    sql.Column("user_digest", sql.Text),
    _required("time_us"),
    _required("placement", sql.Text),
    sql.Column("arm", sql.Text),
    _required("item_ids", sql.Text),
    sql.Index("lately_lists_by_user", "user_digest", "time_us"),
)

# The events since the first list. They stay when a fit's window hides them from the model.
outcomes = sql.Table(
    "lately_outcomes",
    SCHEMA,
    _key("key"),  # a hash of the event
    sql.Column("user_digest", sql.Text),
    _required("item_id", sql.Text),
    sql.Column("time_us", sql.BigInteger, nullable=False, index=True),
    _required("sign", sql.SmallInteger),  # -1 for a return
    _required("value", sql.Double),
    sql.Column("named_list", sql.Text),  # the event's own `list_id`
    sql.Column("credited_list", sql.Text, index=True),
    sql.Index("lately_outcomes_by_user", "user_digest", "time_us"),
)

# A checksum of each hour's outcomes, which shows where they differ from the events without reading them.
hours = sql.Table("lately_outcome_hours", SCHEMA, _key("hour"), _total("checksum"))

# Running totals, by the day of the list.
days = sql.Table(
    "lately_list_days",
    SCHEMA,
    _key("day"),
    _key("placement", sql.Text),
    _total("lists"),
    _total("clicked"),
    _total("events"),
    _total("value", sql.Double),
)

BLOCK = 2_000
"""The most lists or outcomes in one transaction. SQLite has one writer, so events wait for it meanwhile."""
_MOST_PARAMETERS = 30_000  # SQLite takes 32,766


class Experiment(NamedTuple):
    number: int
    share: float

    def draw(self, user: str) -> Arm:
        """The same wherever it is asked. Each experiment draws afresh, so no group is held out for good."""
        digest = hashlib.blake2b(f"{self.number} {user}".encode(), digest_size=8).digest()
        return "holdout" if int.from_bytes(digest) < self.share * 2**64 else "model"


class Database(Protocol):
    """What impact needs of the store."""

    def transaction(self, *, write: bool = True) -> AbstractContextManager[sql.Connection]: ...

    def digest(self, text: str) -> str: ...


def create(connection: sql.Connection) -> None:
    """The caller holds the lock that replicas take as they start."""
    if not sql.inspect(connection).has_table(head.name):
        SCHEMA.create_all(connection)
        connection.execute(head.insert().values(last_change=0))


def lock(connection: sql.Connection) -> None:
    connection.execute(head.update().values(last_change=head.c.last_change))


@contextmanager
def writing(database: Database) -> Iterator[sql.Connection]:
    with database.transaction() as connection:
        lock(connection)
        yield connection


def id_prefix(time: int) -> str:
    """A list's id begins with its time, so that new lists are appended, and old ones found without a scan."""
    return f"{max(time, 0):014x}"


def insert(
    connection: sql.Connection,
    table: sql.Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    on_conflict: str = "",
) -> None:
    """Many rows a statement.

    With a statement a row, this thread would queue for Python's lock behind the requests after every one.
    SQLAlchemy can write such a statement too, but takes ten times as long over it as the database does.
    """
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    marks = f"({','.join([mark] * len(columns))})"
    most_rows = _MOST_PARAMETERS // len(columns)
    for start in range(0, len(rows), most_rows):
        block = rows[start : start + most_rows]
        values = ",".join([marks] * len(block))
        statement = f"INSERT INTO {table.name} ({','.join(columns)}) VALUES {values} {on_conflict}"
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(block)))


def add_to(
    connection: sql.Connection, table: sql.Table, totals: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    """Add to running totals. A row has the table's primary key, and then an amount for each of `totals`."""
    keys = table.primary_key.columns.keys()
    sums = ",".join(f"{name} = {table.name}.{name} + excluded.{name}" for name in totals)
    insert(connection, table, [*keys, *totals], rows, f"ON CONFLICT ({','.join(keys)}) DO UPDATE SET {sums}")
