"""The model's file and the store as operators treat them: stopped, moved, backed up, restored and deleted."""

import json
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sql
from programs import AS_ROOT, ROOT, free_port
from serving import LATEST, NEVER, command, eventually, orders, serve, store  # noqa: F401

import lately
from lately.reading.database import database_url
from lately.serve.opening import Settings
from lately.serve.refresh import Refresher

# ruff: noqa: F811 (`serve` and `store` are fixtures)

RELEASED = ROOT / "tests" / "stored" / "served-1"


@pytest.fixture(autouse=True)
def model(tmp_path):
    lately.fit(orders(), "trending").save(tmp_path / "shop.lately")
    return tmp_path / "shop.lately"


def event(user, item=1):
    return {"user": user, "item": item, "type": "purchase", "timestamp": LATEST}


def is_listed(server, item):
    return item in [row["item"] for row in server.items("stranger", n=100)]


def test_a_clean_stop_leaves_two_files_that_hold_everything(serve, model, tmp_path):
    server = serve(*NEVER)
    server.add(event(101))
    server.stop()
    files = sorted(tmp_path.glob("shop.lately*"))
    assert [file.name for file in files] == ["shop.lately", "shop.lately.db"]
    (tmp_path / "moved").mkdir()
    for file in files:
        file.rename(tmp_path / "moved" / file.name)
    assert serve(name="moved/shop.lately").count(101) == 1


def test_a_backup_under_traffic_restores(serve, store, model, tmp_path, request):
    server = serve(*store, "--refresh-every", 0)
    server.ok("DELETE", "/users/5")
    done = threading.Event()
    sent = []

    def write():
        while not done.wait(0.02):
            server.add(event(1000 + len(sent)))
            sent.append(1000 + len(sent))

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            eventually(lambda: len(sent) > 5)
            before = list(sent)
            command("backup", model, "-o", tmp_path / "copy", *store)
            after = len(sent)
            eventually(lambda: len(sent) > after + 5)
        finally:
            done.set()
        writer.result()
    server.kill()  # which leaves SQLite's write-ahead file behind
    for file in (tmp_path / "copy").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    empty = ("--store", request.getfixturevalue("postgres_server").new_database()) if store else ()
    server = serve(*empty)
    assert [server.count(user) for user in (before[0], before[-1], sent[-1], 5)] == [1, 1, 0, 0]
    assert server.add(event(before[-1]), event(sent[-1])) == {"stored": 1, "duplicates": 1}


def test_a_start_on_an_empty_store_keeps_its_lock_on_the_file(model):
    """Without it, the next program to close the store would delete the service's write-ahead file."""
    path = model.with_name(f"{model.name}.db")
    with closing(Refresher(model, path, Settings(60, 60)).service.store):
        visit = f"c = sqlite3.connect({str(path)!r}); c.execute('PRAGMA user_version'); c.close()"
        subprocess.run([sys.executable, "-c", f"import sqlite3; {visit}"], check=True)
        assert path.with_name(f"{path.name}-wal").exists()


def test_an_older_store_beside_a_newer_model(serve, store, model, tmp_path, request):
    server = serve(*store, *NEVER)
    server.ok("DELETE", "/users/5")
    server.ok("DELETE", "/items/7")
    command("backup", model, "-o", tmp_path / "copy", *store)
    server.add(event(5), event(101))
    server.ok("PUT", "/items/7")
    server.ok("DELETE", "/users/6")
    server.stop()
    shutil.copy(tmp_path / "copy" / "shop.lately.db", tmp_path)
    store = ("--store", request.getfixturevalue("postgres_server").new_database()) if store else ()
    for _ in range(2):
        server = serve(*store, *NEVER)
        assert ([server.count(user) for user in (5, 101, 6)], is_listed(server, 7)) == ([1, 1, 0], True)
        server.stop()
        (tmp_path / ".shop.lately.served").unlink()
        lately.fit(orders(), "trending").save(model)  # the store must have learned it all again


def test_another_models_store_is_refused(serve, store, model, tmp_path):
    server = serve(*store)
    server.refresh()
    server.stop()
    address = store or ("--store", tmp_path / "shop.lately.db")
    lately.fit(orders(seed=1), "trending").save(other := tmp_path / "other.lately")  # the same ids and period
    assert "does not belong with this store" in command("serve", other, "--port", 0, *address, status=2)
    server = serve(name="other.lately")
    server.refresh()
    server.stop()
    assert "served with another store" in command("serve", other, "--port", 0, *address, status=2)


def test_a_store_that_is_deleted_or_swapped_while_served(serve, model, tmp_path):
    lately.fit(orders(seed=1), "trending").save(tmp_path / "other.lately")
    serve(name="other.lately").stop()
    server = serve(*NEVER)
    server.add(event(101))
    (database := tmp_path / "shop.lately.db").unlink()
    server.add(event(102))
    (tmp_path / "other.lately.db").replace(database)
    assert server.post("/events", json=[event(103)]).status_code == 503
    assert "another model's store" in server.health()["why"]["write"]
    database.unlink()
    server.ok("DELETE", "/users/5")
    server.stop()
    (tmp_path / ".shop.lately.served").unlink()
    lately.fit(orders(), "trending").save(model)
    server = serve()
    assert [server.count(user) for user in (101, 102, 103, 5)] == [1, 1, 0, 0]


def test_a_model_file_that_is_deleted_or_cut_short_is_written_again(serve, model):
    model.chmod(0o600)
    server = serve(*NEVER)
    server.add(event(101))
    server.refresh()
    for damage in (Path.unlink, lambda path: os.truncate(path, 1_000)):
        damage(model)
        eventually(lambda: model.exists() and model.stat().st_size > 1_000)
        assert 101 in lately.load(model).users
    eventually(lambda: server.health()["status"] == "ok")
    server.stop()
    assert {stat.S_IMODE(path.stat().st_mode) for path in model.parent.glob("*shop.lately*")} == {0o600}
    model.write_bytes(b"")
    assert serve().count(101) == 1


@pytest.mark.skipif(not AS_ROOT, reason="only root can write as one user and give the file to another")
def test_roots_fit_keeps_the_owner(model, tmp_path):
    os.chown(model, 1234, 5678)
    orders().write_csv(tmp_path / "export.csv")
    command("fit", tmp_path / "export.csv", "-o", model, "--method", "popular")
    assert (model.stat().st_uid, model.stat().st_gid) == (1234, 5678)


def test_a_fit_destroys_no_input_and_no_other_file(tmp_path):
    (folder := tmp_path / "exports").mkdir()
    orders().write_csv(export := folder / "orders.csv")
    with closing(sqlite3.connect(database := tmp_path / "shop.db")) as connection, connection:
        connection.execute("CREATE TABLE orders AS SELECT 1 AS user, 2 AS item")
    (notes := tmp_path / "notes.txt").write_text("mine")
    before = [path.read_bytes() for path in (export, database, notes)]
    for source, output in (
        (f"sqlite:///{database}", database),
        (folder, export),
        (folder, folder / "m"),
        (export, notes),
    ):
        command("fit", source, "-o", output, "--force", status=2)
    assert [path.read_bytes() for path in (export, database, notes)] == before


def test_an_open_reader_does_not_stall_writes_after_an_erasure(serve, tmp_path):
    server = serve(*NEVER)
    server.add(event("ann@shop.example"))
    with closing(sqlite3.connect(tmp_path / "shop.lately.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM lately_log").fetchall()
        server.ok("DELETE", "/users/ann@shop.example")
        eventually(lambda: server.health()["failing"] == ["scrub"])
        for user in range(5):
            server.refresh()  # each tries the scrub again
            server.add(event(user))
        metrics = server.get("/metrics").text
    counts = [line.split()[-1] for line in metrics.splitlines() if 'job="scrub",le="1' in line]
    assert counts[0] == counts[-1]  # every try let go within a second
    server.refresh()
    assert not any(b"ann@shop" in path.read_bytes() for path in tmp_path.glob("*shop.lately*"))


@pytest.fixture
def pgbouncer(postgres, tmp_path):
    """In transaction mode, with one connection to the server for all its clients."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    url = sql.make_url(postgres)
    port = free_port()
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\nshop = host=127.0.0.1 port={url.port} dbname={url.database} user=lately\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    as_user = ["-u", "postgres"] if AS_ROOT else []
    with subprocess.Popen(
        [program, *as_user, tmp_path / "pgbouncer.ini"], stderr=subprocess.PIPE, text=True
    ) as pooler:
        assert any("listening on" in line for line in pooler.stderr)
        yield f"postgresql://lately@127.0.0.1:{port}/shop"
        pooler.kill()


def test_through_pgbouncer(serve, pgbouncer, model, tmp_path):
    server = serve("--store", pgbouncer.replace("postgresql", "postgresql+psycopg2"), *NEVER)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda item: server.add(event(101, item))["stored"], range(40))) == 40
    server.ok("DELETE", "/users/5")
    command("backup", model, "-o", tmp_path / "copy", "--store", pgbouncer)
    assert (server.count(101), server.count(5), server.health()["status"]) == (40, 0, "ok")
    with sql.create_engine(database_url(pgbouncer), poolclass=sql.NullPool).connect() as other_client:
        assert other_client.exec_driver_sql("SHOW lock_timeout").scalar() == "0"


def copy_to_postgres(source, address):
    """The released schema, with PostgreSQL's types."""
    schema = sql.MetaData()
    with sql.create_engine(f"sqlite:///{source}", poolclass=sql.NullPool).connect() as old:
        schema.reflect(old)
        rows = {table: old.execute(table.select()).mappings().all() for table in schema.tables.values()}
    for column in (column for table in rows for column in table.columns):
        column.type = column.type.as_generic()
    with sql.create_engine(database_url(address), poolclass=sql.NullPool).begin() as new:
        schema.create_all(new)
        for table, values in rows.items():
            new.execute(table.insert(), values)


def test_a_model_and_a_store_of_the_first_release_open_whole(serve, store, model, tmp_path):
    """Users 5 and 6 were erased, and 6 came back. Items 7 and 9 are withdrawn. 22's event was not folded."""
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    if store:
        copy_to_postgres(tmp_path / "shop.lately.db", store[1])
        (tmp_path / "shop.lately.db").unlink()
    totals = json.loads((RELEASED / "totals.json").read_text())
    server = serve(*store, *NEVER)
    for _ in range(2):
        assert {user: server.count(user) for user in totals} == totals
        assert [is_listed(server, item) for item in (7, 8, 9)] == [False, True, False]
        command("fit", tmp_path / "export.csv", "-o", model, "--method", "trending")
        server.refresh()
    retries = [(1, 3, "purchase", 1_735_000_010, "order-1"), (6, 2, "view", 1_735_000_055, None)]
    names = "user", "item", "type", "timestamp", "id"
    assert server.add(*(dict(zip(names, retry, strict=True)) for retry in retries))["stored"] == 0
