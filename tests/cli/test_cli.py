"""The command, as a process."""

import io
import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from programs import COMMAND

import lately


@pytest.fixture(scope="module")
def shop(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    assert "What to offer now" in run("demo", "--save", folder).stdout
    run(
        "fit",
        "ratings.csv",
        "--items",
        "items.csv",
        "--method",
        "dynamic-neighbors",
        "--set",
        "k=20",
        "-o",
        "model",
        cwd=folder,
    )
    (folder / "users.txt").write_text("2\n1\n")
    return folder


def table(done):
    return pl.read_csv(io.StringIO(done.stdout))


def test_a_first_run_needs_no_options(run, data):
    done = run("recommend", data / "ml-100k" / "u.data", "--user", 1)
    assert table(done)["rank"].to_list() == list(range(1, 11))
    assert "100,000 events, 943 users, 1,682 items" in done.stderr


@pytest.mark.parametrize(
    ("words", "ask"),
    [
        ("recommend model --user 1 2 -n 3", lambda model: model.recommend([1, 2], 3)),
        ("recommend --user 1 model", lambda model: model.recommend(1)),
        (
            "recommend model --users users.txt --deny users.txt",
            lambda model: model.recommend([2, 1], deny=[1, 2]),
        ),
        ("recommend model --all --category space", lambda model: model.recommend(category="Space")),
        ("recommend model --history 5 6 7", lambda model: model.recommend(history=[5, 6, 7])),
        ("neighbors model --user 1", lambda model: model.neighbors(1)),
        ("similar model --item 1 --item 2", lambda model: model.similar([1, 2])),
        ("explain model --user 1 --item 91", lambda model: model.explain(1, 91)),
        ("predict model ratings.csv", lambda model: model.predict("ratings.csv")),
    ],
)
def test_the_command_gives_what_the_library_gives(run, shop, words, ask, monkeypatch):
    monkeypatch.chdir(shop)
    model = lately.DynamicNeighbors(k=20).fit("ratings.csv", items="items.csv")
    expected = ask(model).cast({pl.Int32: pl.Int64})  # CSV does not tell how wide an integer was
    assert_frame_equal(table(run(*words.split())), expected, check_exact=True)


@pytest.mark.parametrize(
    ("name", "read"), [("a.csv", pl.read_csv), ("a.parquet", pl.read_parquet), ("a.jsonl", pl.read_ndjson)]
)
def test_output_by_extension_serves_as_next_weeks_exclusion(run, shop, tmp_path, name, read):
    run("recommend", shop / "model", "--user", 1, "-n", 3, "-o", tmp_path / name)
    second = table(run("recommend", shop / "model", "--user", 1, "-n", 3, "--exclude", tmp_path / name))
    assert [*read(tmp_path / name)["item"], *second["item"]] == lately.load(shop / "model").recommend(1, 6)[
        "item"
    ].to_list()


def test_text_stays_text_in_a_spreadsheet(run):
    events = "user,item,title\nann,a,A\nbob,=1+1,@SUM(A1)\nbob,-5,+x\n"
    top = table(run("recommend", "-", "--user", "ann", "--method", "popular", input=events))
    assert top.select("item", "title").rows() == [("-5", "'+x"), ("'=1+1", "'@SUM(A1)")]


def test_update_adds_and_erases(run, shop, tmp_path):
    (tmp_path / "new.csv").write_text("user,item,rating,timestamp\n9000,1,5,2025-01-01\n")
    run("update", shop / "model", tmp_path / "new.csv", "--remove-user", 1, 2, "-o", tmp_path / "new")
    assert set(lately.load(tmp_path / "new").users) == {*range(3, 601), 9000}


def test_update_alone_upgrades_a_released_file_once(run, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "stored" / "1-shop-auto.lately", tmp_path / "old.lately")
    before = run("recommend", "old.lately", "--all", cwd=tmp_path)
    assert "`lately update old.lately`" in before.stderr
    run("update", "old.lately", cwd=tmp_path)
    after = run("recommend", "old.lately", "--all", cwd=tmp_path)
    assert "again from its events" not in after.stderr
    assert after.stdout == before.stdout
    assert "nothing to do" in run("update", "old.lately", status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("recommend model", "--user ID"),
        ("recommend missing.csv --user 1", "missing.csv"),
        ("recommend model --user 1 --set k=3", "fitted already"),
        ("recommend model --user 1 -o out.doc", ".parquet"),
        ("fit ratings.csv -o ratings.csv", "destroy the input"),
        ("neighbors ratings.csv --users users.csv -o users.csv", "destroy the input"),
        ("predict ratings.csv ratings.csv --items items.csv -o items.csv", "destroy the input"),
        ("inspect ratings.csv --items items.html --report items.html", "destroy the input"),
        ("fit ratings.csv -o m --method time-usercf --set k=many", "k='many'"),
        ("fit ratings.csv -o m --set k", "NAME=VALUE"),
    ],
)
def test_a_fault_exits_2_with_one_message(run, shop, words, message):
    done = run(*words.split(), status=2, cwd=shop)
    assert message in done.stderr
    assert not done.stdout


def test_help_imports_nothing_heavy(run):
    imports = run("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in imports
    assert not any(name in imports for name in ("numpy", "polars", "numba", "pydantic"))


def test_ctrl_c_under_a_progress_bar_leaves_no_file(tmp_path):
    rng = np.random.default_rng(0)
    pl.DataFrame(
        {"user": rng.integers(400_000, size=3_000_000), "item": rng.integers(50, size=3_000_000)}
    ).write_parquet(tmp_path / "events.parquet")
    screen, terminal = pty.openpty()
    words = ["fit", "events.parquet", "--method", "time-usercf", "--store-neighbors", "-o", "model"]
    with subprocess.Popen(
        [*COMMAND, *words], cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown = b""
        while b"Finding neighbors" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
    os.close(screen)
    assert [path.name for path in tmp_path.iterdir()] == ["events.parquet"]


@pytest.mark.parametrize(("option", "content"), [("--deny", "{}\n"), ("--exclude", "user,item\n1,{}\n")])
def test_files_given_twice_add_up(run, shop, tmp_path, option, content):
    *barred, third = lately.load(shop / "model").recommend(1, 3)["item"]
    for name, item in zip("ab", barred, strict=True):
        (tmp_path / name).write_text(content.format(item))
    assert (
        table(run("recommend", shop / "model", "--user", 1, option, "a", option, "b", cwd=tmp_path))["item"][
            0
        ]
        == third
    )


def test_inspect_describes_a_model(run, shop):
    said = run("inspect", "model", cwd=shop).stdout
    events = len(pl.read_csv(shop / "ratings.csv"))
    for fact in ("Method    dynamic-neighbors", "k=20", "Now       2024-12-", f"Events    {events:,}"):
        assert fact in said
