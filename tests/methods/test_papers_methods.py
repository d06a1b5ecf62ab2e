"""The two papers' methods against the expected results and against the plain reference."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from reference import Dynamic, Table, Timed, ranked

import lately
from lately import DynamicNeighbors, TimeUserCF

DAY, START = 86_400, 1_200_000_000
SCALES = [[1, 2, 3, 4, 5], [3], [0, 1], [-2, -1, 0, 1, 2], [0.1, 0.7, 3.3]]
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

dynamic = st.builds(
    DynamicNeighbors,
    k=st.sampled_from([1, 3, 45]),
    zeta=st.sampled_from([1, 1.4, 2.5]),
    window=st.sampled_from([54_000, 200_000, 1e9]),
    instant_phase=st.sampled_from([0, 86_400]),
    lambda1=st.sampled_from([0, 0.071, 1]),
    epsilon=st.sampled_from([0, 0.005, 1]),
    beta=st.sampled_from([0, 0.5, 4]),
)
timed = st.builds(
    TimeUserCF,
    k=st.sampled_from([1, 3, 45]),
    alpha=st.sampled_from([0, 0.5, 5, 1e4]),
    beta=st.sampled_from([0, 0.8]),
    use_ratings=st.booleans(),
    popularity_penalty=st.booleans(),
    normalize=st.sampled_from(["cosine", "union"]),
)


def random_rows(seed, users, items, rows, scale=SCALES[0], days=30):
    rng = np.random.default_rng(seed)
    columns = rng.integers(users, size=rows), rng.integers(items, size=rows), rng.choice(scale, rows) * 1.0
    return list(
        zip(*(c.tolist() for c in (*columns, START + DAY * rng.integers(days, size=rows))), strict=True)
    )


def fit(method, rows, **options):
    return method.fit(pl.DataFrame(rows, ["user", "item", "rating", "timestamp"], orient="row"), **options)


def check(model, rows, users):
    table = Table(rows)
    reference = (Dynamic if isinstance(model.method, DynamicNeighbors) else Timed)(table, model.method)
    fill = ranked(table.trending())
    for user in users:
        neighbors, found = reference.neighbors(user), model.neighbors(user)
        assert found["neighbor"].to_list() == list(neighbors)
        assert found[:, 3:].rows() == [pytest.approx(values, rel=1e-9) for values in neighbors.values()]
        scores, top = reference.scores(user, neighbors), model.recommend(user)
        own = ranked(scores)[:10]
        assert (
            top["item"].to_list()
            == [*own, *(i for i in fill if i not in scores and i not in table.of[user])][:10]
        )
        assert top["score"].drop_nulls().to_list() == pytest.approx([scores[item] for item in own], rel=1e-9)
        if model.predicts:
            predicted = model.predict([(user, item) for item in fill[:20]])["prediction"].to_list()
            assert predicted == pytest.approx(
                [reference.predict(user, item, neighbors) for item in fill[:20]]
            )


@quick
@given(
    dynamic | timed,
    st.integers(0, 999),
    st.integers(1, 25),
    st.integers(1, 15),
    st.sampled_from(SCALES),
    st.sampled_from([1, 3, 400]),
)
def test_small_data_matches_the_reference(method, seed, users, items, scale, days):
    rows = random_rows(seed, users, items, users * (1 + seed % 8), scale, days)
    check(fit(method, rows, store_neighbors=seed % 2 == 0), rows, sorted({row[0] for row in rows})[:6])


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [DynamicNeighbors(k=5), *(TimeUserCF(k=5, alpha=alpha) for alpha in (0.5, 0, 1e6))],
    ids=str,
)
@pytest.mark.parametrize(("users", "items"), [(4095, 12), (4096, 12), (4097, 40), (8300, 12), (8300, 9000)])
def test_across_the_edge_of_a_tile(method, users, items):
    """Few items make the search for everyone sweep; many, or a steep decay, make it walk."""
    rows = [(user, 0 if items < 99 else user, 5.0, START) for user in range(users)]
    rows += random_rows(users, users, items, 5 * users)
    model = fit(method, rows)
    check(model, rows, [0, 7, 4000, users - 1])
    assert_frame_equal(
        fit(method, rows, store_neighbors=True).neighbors(), one_by_one(model), check_exact=True
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [
        *(
            lately.UserKNN(k=3, similarity=name)
            for name in ("cosine", "pcc", "cpcc", "jaccard", "msd", "jmsd")
        ),
        lately.MultiLevel(k=3),
        lately.DynamicTrust(k=3),
        TimeUserCF(k=3, normalize="union", alpha=0),
    ],
    ids=str,
)
@pytest.mark.parametrize(("items", "each"), [(4, 2), (25, 14)], ids=["ties", "dense"])
def test_the_search_for_everyone_gives_the_bits_of_single_queries(method, items, each):
    rows = random_rows(items, 3000, items, 3000 * each)
    everyone = fit(method, rows, store_neighbors=True).neighbors()
    assert_frame_equal(everyone, one_by_one(fit(method, rows)), check_exact=True)


def one_by_one(model):
    """Everyone's neighbors, asked for in batches too small for the search for everyone."""
    return pl.concat([model.neighbors(model.users[at : at + 100]) for at in range(0, len(model.users), 100)])


def test_long_shared_histories_far_apart_in_time_do_not_overflow():
    rows = random_rows(0, 6, 900, 6000, days=4000)
    for store in (False, True):
        check(fit(TimeUserCF(alpha=5), rows, store_neighbors=store), rows, range(6))


@pytest.mark.parametrize("method", [DynamicNeighbors(), TimeUserCF(), TimeUserCF(alpha=0, beta=0)], ids=str)
def test_movietweetings_with_its_ties(data, method):
    path = data / "movietweetings-100k" / "ratings.dat"
    rows = [line.split("::") for line in path.read_text().splitlines()]
    rows = [(int(user), item, float(rating), int(time)) for user, item, rating, time in rows]
    check(method.fit(path, store_neighbors=True), rows, range(1, 16_000, 160))


@pytest.mark.parametrize(
    "name",
    [
        "dynamic-neighbors.neighbors",
        "dynamic-neighbors.predict",
        "dynamic-neighbors.recommend",
        "time-usercf.neighbors",
        "time-usercf.recommend",
    ],
)
def test_expected_results_on_movielens(data, name):
    path = data.parent / "golden" / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"the expected results are not in {path.parent}")
    expected, (method, question) = pl.read_csv(path), name.split(".")
    events = lately.read(data / "ml-100k" / "u.data")
    model = lately.fit(events, method, now=events.to_frame()["time"].sort()[70_000])
    if question == "predict":
        expected = expected.drop("rating")
        found = model.predict(expected)
    else:
        found = getattr(model, question)(expected["user"].unique(maintain_order=True))
    if question == "recommend":
        found = found.filter(source="neighbors").drop("source")
    assert_frame_equal(found.cast({pl.Int32: pl.Int64}), expected, rel_tol=1e-6)


def by_day(**users):
    rows = [(user, item, START + day * DAY) for user, days in users.items() for item, day in days.items()]
    return pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row")


@pytest.mark.parametrize(("method", "expected"), [
    (TimeUserCF(), ["tea", "jam"]),
    (TimeUserCF(beta=0), ["jam", "tea"]),
    (lately.Trending(), ["tea", "jam"]),
    (lately.Popular(), ["jam", "tea"]),
], ids=str)  # fmt: skip
def test_the_recent_item_wins_only_with_decay(method, expected):
    events = by_day(ann={"bun": 0}, bob={"bun": 0, "jam": 1, "tea": 30}, cyd={"jam": 2})
    top = method.fit(events).recommend("ann")
    assert top["item"].to_list() == expected
    assert top["score"].null_count() == 0


def test_an_explanation_names_the_neighbor_the_time_and_the_shared_items():
    events = by_day(ann={"bun": 0}, bob={"bun": 0, "jam": 27, "tea": 30})
    titles = pl.DataFrame({"item": ["bun"], "title": ["Iced bun"]})
    reasons = TimeUserCF().fit(events, items=titles).explain("ann", "jam")
    assert reasons.select("reason", "detail").rows() == [
        ("neighbor bob", "Chose it 3 days ago; you share 1 item: Iced bun.")
    ]


@pytest.mark.parametrize("method", [TimeUserCF(), lately.Trending(), lately.Popular()], ids=str)
@pytest.mark.parametrize(("view", "expected"), [(1, ["tea", "jam"]), (5, ["jam", "tea"])])
def test_event_weights_count(method, view, expected):
    rows = [
        ("ann", "bun", "view"),
        ("bob", "bun", "view"),
        ("bob", "jam", "view"),
        ("bob", "tea", "purchase"),
    ]
    events = pl.DataFrame(rows, ["user", "item", "event"], orient="row")
    assert (
        method.fit(events, event_weights={"view": view, "purchase": 3}).recommend("ann")["item"].to_list()
        == expected
    )
