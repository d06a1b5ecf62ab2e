"""`auto` with its defaults against the best of its peers, on four public data sets split by time.

    python benchmarks/accuracy.py [--fresh] [DATA_SET ...]

LATELY_DATA names the data folder, and LATELY_PEERS a Python that has implicit and scikit-surprise.
The peers' results are kept in benchmarks/.work until --fresh, or until their script or the events change.
"""

import argparse
import hashlib
import json
import os
import subprocess
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polars as pl

import lately

HERE = Path(__file__).resolve().parent
WORK = HERE / ".work"
DATA = Path(os.environ.get("LATELY_DATA", HERE.parent.parent / "shared" / "data"))
PEERS = os.environ.get("LATELY_PEERS", WORK / "peers" / "bin" / "python")
FILES = {
    "ml-100k": "u.data",
    "ml-latest-small": "ratings.csv",
    "movietweetings-100k": "ratings.dat",
    "online-retail": "online_retail.csv.gz",
}
# Two harder cases made from those: dense data with no drift at all, and about two events a user.
VARIANTS = {
    "ml-100k-shuffled": lambda events: events.with_columns(pl.col("time").shuffle(seed=0)),
    "movietweetings-100k-thinned": lambda events: events.sample(fraction=0.12, seed=0),
}


def first_events(name):
    """Each pair's first event, in time order."""
    if name in VARIANTS:
        return VARIANTS[name](first_events(name.rpartition("-")[0])).sort("time", maintain_order=True)
    path = DATA / name / FILES[name]
    if name == "online-retail":
        events = (
            pl.read_csv(path, infer_schema=False)
            .filter(pl.col("CustomerID").is_not_null(), pl.col("Quantity").cast(int) > 0)
            .select(user="CustomerID", item="StockCode", time=pl.col("InvoiceDate").str.to_datetime())
        )
    else:
        events = lately.read(path).to_frame()
    return events.sort("time", maintain_order=True).unique(
        ["user", "item"], keep="first", maintain_order=True
    )


def peers(name, events, fresh):
    script, path = HERE / "accuracy_peers.py", WORK / f"{name}.npz"
    table = events.select(
        pl.col("user", "item").rank("dense"),
        pl.col("time").dt.epoch("s"),
        rating="rating" if "rating" in events else np.nan,
    )
    digest = hashlib.sha256(script.read_bytes() + table.write_csv().encode()).hexdigest()
    kept = WORK / f"{name}.{digest[:12]}.json"
    if fresh or not kept.exists():
        WORK.mkdir(exist_ok=True)
        np.savez(path, **{column.name: column.to_numpy() for column in table})
        kept.write_bytes(subprocess.check_output([PEERS, "-W", "ignore", script, path]))
    return json.loads(kept.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="DATA_SET", default=[*FILES, *VARIANTS])
    parser.add_argument("--fresh", action="store_true", help="run the peers again")
    args = parser.parse_args()
    print("| data | NDCG@10 | best time-blind | best recent | lead | RMSE | best Surprise | lower by |")
    print("|---" * 8 + "|")
    over_blind = []
    for name in args.names:
        events = first_events(name)
        theirs = peers(name, events, args.fresh)
        blind, recent = (max(theirs[family].values()) for family in ("blind", "recent"))
        ours = lately.backtest(events, [lately.Auto()]).filter(method="auto").row(0, named=True)
        cells = [f"{value:.4f}" for value in (ours["ndcg"], blind, recent)]
        cells.append(f"{ours['ndcg'] / max(blind, recent):.2f}×")
        if "rmse" in theirs:
            least = min(theirs["rmse"].values())
            cells += [f"{ours['rmse']:.4f}", f"{least:.4f}", f"{1 - ours['rmse'] / least:.1%}"]
        else:
            cells += ["no ratings", "", ""]
        print("| " + " | ".join([name, *cells]) + " |", flush=True)
        if name in FILES:
            over_blind.append(ours["ndcg"] / blind)
    if over_blind:
        print(f"\nGeometric mean over the best time-blind, variants aside: {geometric_mean(over_blind):.3f}×")


if __name__ == "__main__":
    main()
