"""Time lately beside its peers, and print the table of ratios. Keep the machine idle meanwhile.

    python benchmarks/speed.py FOLDER
    python benchmarks/speed.py FILE      only the searches for all users and all items, on this Parquet file

FOLDER holds ml-20m.parquet and ml-1m.parquet, with the columns user, item, rating and timestamp and with
integer ids from 1. The peers are installed into an environment of their own, unless LATELY_PEERS names
the Python of one. MovieLens 100K, for the HTTP line, is read from LATELY_DATA.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import median

from timing import seconds

HERE = Path(__file__).parent
COMMAND = Path(sys.executable).with_name("lately")
DATA = Path(os.environ.get("LATELY_DATA", HERE.parent.parent / "shared" / "data"))
PAPERS = "dynamic-neighbors", "time-usercf"
PEERS = ["similaripy", "implicit", "scikit-surprise", "lenskit", "polars", "pyarrow"]


@cache
def peers_python():
    python = Path(os.environ.get("LATELY_PEERS", HERE / ".work" / "peers" / "bin" / "python"))
    if not python.exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", "3.13", python.parent.parent], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *PEERS], check=True)
    return python


@cache
def job(side, *words):
    python = sys.executable if side == "ours" else peers_python()
    done = subprocess.run([python, HERE / f"speed_{side}.py", *words], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def command_time(*words):
    return median(seconds(lambda: subprocess.run(words, capture_output=True, check=True)) for _ in range(7))


def show(label, ours, peer, theirs, memory=None):
    def spelled(time):
        return (
            f"{time:,.0f} s" if time >= 100 else f"{time:.3g} s" if time >= 0.1 else f"{1000 * time:.3g} ms"
        )

    peak = f"{memory:.1f} GB" if memory else ""
    print(
        f"| {label} | {spelled(ours)} | {peak} | {peer} | {spelled(theirs)} | {theirs / ours:.3g}× |",
        flush=True,
    )


def searches(path):
    """Show the lines that similaripy is the peer of, and return our times."""
    peer, ours = (
        job("peers", "similaripy", path),
        {name: job("ours", "neighbors", path, name) for name in PAPERS},
    )
    print("| job | lately | peak memory | peer | its time | ratio |\n|---|---|---|---|---|---|")
    for name, times in ours.items():
        show(
            f"`{name}`, all users' neighbors",
            times["neighbors"],
            "similaripy",
            peer["neighbors"],
            times["GB"],
        )
    items = job("ours", "item_knn", path)
    show("`item-knn`, fit", items["fit"], "similaripy", peer["item fit"], items["GB"])
    return ours, items


def main(folder):
    large, small = folder / "ml-20m.parquet", folder / "ml-1m.parquet"
    (papers, items), lenskit = searches(large), job("peers", "lenskit", large)
    show(
        "`item-knn`, all users' top 10", items["lists"], "implicit", job("peers", "implicit", large)["lists"]
    )
    for name, ours in papers.items():
        show(f"`{name}`, one user's top 10", ours["query"], "LensKit UserKNN", lenskit["query"])
        show(f"`{name}`, file to model", ours["fit"], "LensKit data set", lenskit["build"])
    ours, surprise = job("ours", "baselines", small), job("peers", "surprise", small)
    show(
        "`user-knn`, fit and 200,000 predictions (1M)", ours["knn"], "Surprise KNNWithMeans", surprise["knn"]
    )
    show("`mf`, fit (1M)", ours["mf"], "Surprise SVD", surprise["mf"])
    ours = job("ours", "auto", large)
    show("`auto`, file to model", ours["fit"], "LensKit data set and ItemKNN", lenskit["fit"], ours["GB"])
    show("`auto`, one user's top 10", ours["query"], "LensKit UserKNN", lenskit["query"])
    imports = "`import numba, polars`", command_time(sys.executable, "-c", "import numba, polars")
    show("`lately --help`", command_time(COMMAND, "--help"), *imports)
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model"
        subprocess.run([COMMAND, "fit", large, "-o", model], capture_output=True, check=True)
        show(
            "`lately recommend MODEL --user`",
            command_time(COMMAND, "recommend", model, "--user", "1"),
            *imports,
        )
    subprocess.run([sys.executable, HERE / "serving.py", DATA / "ml-100k" / "u.data"], check=True)
    subprocess.run([sys.executable, HERE / "reading.py", large], check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    given = Path(sys.argv[1])
    (main if given.is_dir() else searches)(given)
