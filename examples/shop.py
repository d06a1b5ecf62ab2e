"""A shop's four jobs, from its raw export of invoices.

    python examples/shop.py online_retail.csv.gz [FOLDER]

It prints a sample of each job, and with FOLDER writes the whole lists there as CSV. The export is Online
Retail, by Chen, Sain and Guo (2012), from the UCI Machine Learning Repository.
"""

import sys
from pathlib import Path

import polars as pl

import lately

NOT_FOR_SALE = ["POST", "DOT", "C2", "M", "D", "BANK CHARGES", "CRUK", "PADS", "23444", "23574"]
CUSTOMER = 12347
TEACUP = "22699"
BASKET = ["22629", "21731"]


def show(heading: str, lists: pl.DataFrame) -> None:
    print(heading, *(f"  {title}" for title in lists["title"].head(5)), sep="\n", end="\n\n")


def main(export: str, folder: str | None = None) -> None:
    model = lately.fit(export, deny=NOT_FOR_SALE)

    pages = model.similar(active_within="30d")
    show("The page of ROSES REGENCY TEACUP AND SAUCER", pages.filter(item=TEACUP))

    basket = model.recommend(history=BASKET, active_within="30d")
    show("A basket with SPACEBOY LUNCH BOX and RED TOADSTOOL LED NIGHT LIGHT", basket)

    again = model.recommend(again=True, active_within="30d")
    show(f"Buy again, for customer {CUSTOMER}", again.filter(user=CUSTOMER))

    sent = model.recommend(active_within="30d")
    email = model.recommend(exclude=sent, active_within="30d")
    show("Last week's email", sent.filter(user=CUSTOMER))
    show("This week's email", email.filter(user=CUSTOMER))

    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, lists in {"pages": pages, "again": again, "last-week": sent, "this-week": email}.items():
            lists.write_csv(Path(folder, f"{name}.csv"))


if __name__ == "__main__":
    main(*sys.argv[1:])
