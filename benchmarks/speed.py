"""Time lately beside its peers, and print a table of ratios. Keep the machine idle meanwhile.

    python benchmarks/speed.py FOLDER [PART ...]

FOLDER holds ml-1m.parquet, ml-2m.parquet, ml-20m.parquet and long-tail.parquet, with the columns user, item,
rating and timestamp and with integer ids from 1. Without parts, all of them run. Each job has a process of
its own, and runs once however many lines use it. The peers are installed into an environment of their own,
unless LATELY_PEERS names the Python of one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import median

import polars as pl
from timing import seconds

HERE = Path(__file__).parent
LATELY = (sys.executable, "-m", "lately")
PAPERS = ("dynamic-neighbors", "time-usercf")
PEERS = ("similaripy", "implicit", "scikit-surprise", "lenskit", "polars", "pyarrow")
AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


@cache
def peers_python():
    python = Path(os.environ.get("LATELY_PEERS", HERE / ".work" / "peers" / "bin" / "python"))
    if not python.exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", "3.13", python.parent.parent], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *PEERS], check=True)
    return python


def named_times(command, environment):
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | environment)
    return json.loads(done.stdout.splitlines()[-1])


@cache
def ours(*words, avx2=False):
    return named_times([sys.executable, HERE / "speed_ours.py", *words], AVX2 if avx2 else {})


@cache
def peer(*words):
    return named_times([peers_python(), HERE / "speed_peers.py", *words], {})


def command_time(*words, runs=5, **environment):
    def run():
        subprocess.run(words, capture_output=True, check=True, env=os.environ | environment)

    return median(seconds(run) for _ in range(runs))


def spelled(time):
    if time >= 100:
        return f"{time:,.0f} s"
    return f"{time:.3g} s" if time >= 0.1 else f"{1000 * time:.3g} ms"


def show(job, time, other, other_time, memory=None):
    peak = f"{memory:.1f} GB" if memory else ""
    cells = job, spelled(time), peak, other, spelled(other_time), f"{other_time / time:.3g}×"
    print("|", " | ".join(cells), "|", flush=True)


class Parts:
    """Each public method prints some lines of the table."""

    def __init__(self, folder, scratch):
        self.small = folder / "ml-1m.parquet"
        self.medium = folder / "ml-2m.parquet"
        self.large = folder / "ml-20m.parquet"
        self.sparse = folder / "long-tail.parquet"
        self.scratch = scratch

    def dense(self):
        self._searches(self.large)

    def avx2(self):
        self._searches(self.large, avx2=True)

    def long_tail(self):
        self._searches(self.sparse)

    def _searches(self, path, avx2=False):
        where = f"{path.stem}, AVX2" if avx2 else path.stem
        theirs = peer("similaripy", path)
        for name in PAPERS:
            ours("compile_neighbors", path, name, avx2=avx2)
            mine = ours("neighbors", path, name, avx2=avx2)
            job = f"`{name}`, all users' neighbors ({where})"
            show(job, mine["neighbors"], "similaripy", theirs["neighbors"], mine["GB"])
        mine = ours("item_knn", path, avx2=avx2)
        show(f"`item-knn`, fit ({where})", mine["fit"], "similaripy", theirs["item fit"], mine["GB"])

    def neighbor_lists(self):
        mine = ours("item_knn", self.large, avx2=False)
        theirs = peer("implicit_knn", self.large)
        show("`item-knn`, all users' top 10", mine["lists"], "implicit's cosine kNN", theirs["lists"])
        theirs = peer("lenskit_users", self.large)
        for name in PAPERS:
            mine = ours("neighbors", self.large, name, avx2=False)
            show(f"`{name}`, one user's top 10", mine["query"], "LensKit UserKNN", theirs["query"])
            show(f"`{name}`, file to model", mine["fit"], "LensKit data set and UserKNN", theirs["fit"])

    def ratings(self):
        mine = ours("baselines", self.small)
        theirs = peer("surprise", self.small)
        job = "`user-knn`, fit and 200,000 predictions (ml-1m)"
        show(job, mine["knn"], "Surprise KNNWithMeans", theirs["knn"])
        show("`mf`, fit (ml-1m)", mine["mf"], "Surprise SVD", theirs["mf"])

    def auto(self):
        mine = self._auto(self.large)
        lenskit = peer("lenskit_items", self.large)
        als = peer("implicit_als", self.large)
        show("`auto`, file to model", mine["fit"], "LensKit data set and ItemKNN", lenskit["fit"], mine["GB"])
        show("`auto`, all users' top 10", mine["lists"], "implicit's ALS, 64 factors", als["lists"])
        show("`auto`, one user's top 10", mine["query"], "implicit's ALS, 64 factors", als["query"])
        show("the same with `history=`, a frame of two events", mine["live"], "without", mine["query"])
        full = ours("auto_with_every_signal", self.large)
        show("`auto` with every signal, all users' top 10", full["lists"], "implicit's ALS", als["lists"])
        show("`auto` with every signal, one user's top 10", full["query"], "implicit's ALS", als["query"])

    def auto_avx2(self):
        mine = ours("auto", self.large, avx2=True)
        fit = peer("lenskit_items", self.large)["fit"]
        lists = peer("implicit_als", self.large)["lists"]
        show("`auto`, file to model (AVX2)", mine["fit"], "LensKit data set and ItemKNN", fit, mine["GB"])
        show("`auto`, all users' top 10 (AVX2)", mine["lists"], "implicit's ALS, 64 factors", lists)

    def many_items(self):
        few = self._auto(self.medium)
        many = self._auto(self.sparse)
        show("`auto`, one user's top 10 (long-tail)", many["query"], "the same on ml-2m", few["query"])
        catalog = self.scratch / "catalog.parquet"
        ours("write_catalog", catalog)
        mine = ours("fit_with_catalog", self.sparse, catalog)
        job = "`auto`, file to model, with a catalog of 300,000 texts (long-tail)"
        show(job, mine["fit"], f"without, in {many['fit GB']:.1f} GB", many["fit"], mine["GB"])

    def commands(self):
        self._auto(self.large)
        imports = "`import numba, polars`", command_time(sys.executable, "-c", "import numba, polars")
        show("`lately --help`", command_time(*LATELY, "--help"), *imports)
        one_list = command_time(*LATELY, "recommend", self._model_file(self.large), "--user", "1")
        show("`lately recommend MODEL --user`", one_list, *imports)

    def first_run(self):
        events = pl.read_parquet(self.small).head(100_000)
        events.write_csv(self.scratch / "ratings.csv")
        command = [*LATELY, "recommend", self.scratch / "ratings.csv", "--user", str(events["user"][0])]
        environment = {"NUMBA_CACHE_DIR": str(self.scratch / "compiled")}
        first = command_time(*command, runs=1, **environment)
        later = command_time(*command, runs=1, **environment)
        show("the first `lately recommend` on 100,000 ratings, which compiles", first, "the second", later)

    def reading(self):
        csv = self.scratch / "ratings.csv"
        pl.scan_parquet(self.large).sink_csv(csv)
        mine = ours("reading", csv)
        show("`lately.read`, a CSV in time order", mine["read"], "polars, given the schema", mine["polars"])

    def _auto(self, path):
        return ours("auto", path, self._model_file(path))

    def _model_file(self, path):
        return self.scratch / f"{path.stem}.lately"


def main():
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(names))
    asked = parser.parse_args()
    if not set(asked.parts) <= set(names):
        parser.error(f"the parts are {', '.join(names)}")
    print("| job | lately | peak memory | compared with | its time | lately's speed |")
    print("|---|--:|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        parts = Parts(asked.folder, Path(scratch))
        for name in asked.parts or names:
            print(f"{name} took {seconds(getattr(parts, name)):.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
