"""`lately demo`: the main job on a made-up bookshop, whose readers' tastes drift."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lately.cli.output import show
from lately.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_GENRES = {
    "Crime": "The Case of the {} {}|Missing Silent Crooked Last Lost Second|Witness Alibi Heir Key Verdict",
    "Space": "Beyond the {} {}|Red Frozen Hollow Distant Burning Ninth|Moon Orbit Nebula Colony Signal",
    "Cooking": "{} {} at Home|Quick Rustic Winter Spiced Simple Sunday|Soups Breads Curries Pies Noodles",
    "Gardens": "Growing {} {}|Wild Hardy Climbing Dwarf Early Scented|Roses Herbs Ferns Apples Tulips",
    "Travel": "{} Through {}|Walking Cycling Sailing Driving Rambling Hitching|Norway Peru Japan Wales Kenya",
    "History": "The {} of {}|Rise Fall Siege Queens Merchants Makers|Venice Carthage Babylon Athens Troy",
}
_READERS, _DAYS, _NEW_YEAR_2024 = 600, 360, 1_704_067_200


def demo(
    save: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also write ratings.csv and items.csv.")
    ] = None,
) -> None:
    """Recommend books in a made-up shop, and explain the first one."""
    import polars as pl

    from lately.events.writing import write_csv
    from lately.files import replacing
    from lately.methods import fit

    ratings, items = bookshop()
    if save:
        files = {save / "ratings.csv": ratings, save / "items.csv": items}
        if taken := [path for path in files if path.exists()]:
            raise InputError(f"{taken[0]} exists already. Choose another folder.")
        for path, frame in files.items():
            with replacing(path, make_folder=True) as draft:
                write_csv(frame, draft)
    model = fit(ratings, items=items)
    history = ratings.filter(user=1).join(items, on="item", maintain_order="left")
    history = history.select(
        pl.from_epoch("timestamp").dt.date().alias("date"), "rating", "category", "title"
    )
    print("\nReader 1's first and latest books:\n")
    show(pl.concat([history.head(3), history.tail(4)]))
    print("\nWhat to offer now:\n")
    show(top := model.recommend(1, n=5))
    print(f"\nWhy {top['title'][0]}:\n")
    show(model.explain(1, top["item"][0]))
    print("\nWith your own file: lately recommend FILE --user ID")


def bookshop() -> tuple["pl.DataFrame", "pl.DataFrame"]:
    """Ratings and books. Each reader moves from one genre to another, and each book has its season."""
    import numpy as np
    import polars as pl

    books = [
        (pattern.format(first, second), genre)
        for genre, (pattern, firsts, seconds) in (
            (genre, words.split("|")) for genre, words in _GENRES.items()
        )
        for first in firsts.split()
        for second in seconds.split()
    ]
    rng = np.random.default_rng(0)
    genres = np.arange(len(books)) * len(_GENRES) // len(books)
    published, quality = rng.uniform(-120, _DAYS - 10, len(books)), rng.normal(0, 0.4, len(books))
    rows = []
    for reader in range(1, _READERS + 1):
        early, late = rng.choice(len(_GENRES), 2, replace=False)
        turn, unread = rng.uniform(0.3, 0.7) * _DAYS, np.ones(len(books))
        for day in np.sort(rng.uniform(0, _DAYS, rng.integers(15, 40))):
            favorite = genres == (early if day < turn else late)
            buzz = (published <= day) * (0.1 + np.exp(-np.abs(day - published) / 45))
            odds = unread * buzz * np.where(favorite, 25, 1) * np.exp(quality)
            book = rng.choice(len(books), p=odds / odds.sum())
            unread[book] = 0
            stars = np.clip(round(rng.normal(2.8 + 1.5 * favorite[book] + quality[book], 0.6)), 1, 5)
            rows.append((reader, int(book) + 1, int(stars), _NEW_YEAR_2024 + int(day * 86_400)))
    ratings = pl.DataFrame(rows, ["user", "item", "rating", "timestamp"], orient="row").sort(
        "timestamp", "user"
    )
    return ratings, pl.DataFrame(books, ["title", "category"], orient="row").with_row_index("item", 1)
