"""The store: the durable log of facts, on SQLite or PostgreSQL.

`database` connects, `log` reads and writes facts, `sync` brings a model and the log into step, and `backup`
copies both. `impact` has the tables of recorded lists. None of them needs the web framework, so that
commands can use them.
"""

from lately.serve.store.database import StoreDown
from lately.serve.store.log import Store

__all__ = ["Store", "StoreDown"]
