"""A later table is read as the first one was."""

import json

import polars as pl
import pytest

from lately.errors import InputError, NoEvents
from lately.events.rules import EventRules, Kind, Meaning
from lately.reading import fingerprint, read

STARS = "user,item,rating\n" + "".join(f"{n},{n},{1 + n % 5}\n" for n in range(30))


@pytest.fixture
def later(save):
    """The rows of the second text, read by the rules of the first."""

    def later(first, second, **options):
        kept = json.dumps(read(save(first, "first.csv"), **options).rules.to_json())
        return read(save(second), rules=EventRules.from_json(json.loads(kept))).to_frame().rows()

    return later


def test_the_same_columns(later):
    text = "customer_id,email,item,score\n1,a@x.org,7,99"
    assert later(text, text, user_column="email", rating_column="none") == [("a@x.org", 7)]
    assert later(text, "user,item,rating\nb@x.org,8,5", user_column="email") == [("b@x.org", 8, 5)]
    assert later("7,1,5\n8,2,4", "7,3,1\n" * 12, user_column=2, item_column=1)[0] == (3, 7, 1)


def test_the_same_status_and_the_same_spare_for_a_sku(later):
    header = "email,sku,product_name,stage\n"
    second = header + "b,,Jam,paid\nb,,Pie,cancelled"
    assert later(header + "a,T,Tea,paid", second, status_column="stage") == [("b", "Jam")]


def test_rows_after_now_say_nothing_of_the_scale(save):
    text = "user,item,rating,time\n" + "".join(f"{n},{n},{1 + n % 5},{10**9 + n}\n" for n in range(200))
    events = read(save(text + f"1,1,45,{10**9 + 500}"), until=(10**9 + 300) * 10**6)
    assert (len(events), events.rules.scale) == (200, (1, 5))


def test_a_missing_column_is_warned_of(later, caplog):
    later("customer_id,email,item\n1,a@x.org,7", "customer_id,item\n1,7", user_column="email")
    assert 'no column "email"' in caplog.text


def test_the_same_guests_and_mark_of_no_rating(later):
    header = "customer,item,rating\n"
    first = header + "0,7,5\n" * 9 + "".join(f"{n},{n},{0 if n > 8 else n + 2}\n" for n in range(1, 40))
    assert later(first, header + "0,7,5\n1,7,0\n1,8,4") == [(1, 7, None), (1, 8, 4)]


def test_the_same_weights(later):
    header = "user,item,event\n"
    assert later(header + "1,7,a\n1,8,b", header + "1,7,b", event_weights={"a": 1, "b": 4})[0][2] == 4
    assert later(header + "1,7,a", header + "1,7,a\n1,8,view\n1,9,b") == [(1, 7, 1, 1), (1, 8, 1, None)]
    with pytest.raises(InputError, match="no weight"):
        later(header + "1,7,view\n1,8,buy", header + "1,7,skip")


@pytest.mark.parametrize(("first", "month"), [("25/03/2021 10:00", 4), ("03/25/2021", 3)])
def test_the_same_order_of_day_and_month(later, first, month):
    header = "user,item,date\n1,7,"
    assert later(header + first, header + "03/04/2021 8:00")[0][2].month == month
    assert later(header + first, header + "1615717230")[0][2].month == 3


@pytest.mark.parametrize("rating", [8, 5.5, 0, -1])
def test_a_rating_off_the_scale_is_refused_by_line(later, rating):
    with pytest.raises(InputError, match=r"line 3.*scale, 1 to 5"):
        later(STARS, f"user,item,rating\n1,7,4\n1,8,{rating}")


def test_an_end_of_the_scale_that_was_not_used_yet(later):
    assert len(later(STARS.replace(",5\n", ",4\n"), "user,item,rating\n1,7,5\n1,8,0.5")) == 2


def test_a_quiet_day_has_a_header_and_a_failed_export_has_none(save):
    with pytest.raises(NoEvents, match=r"its header\.$"):
        read(save("user,item\n"))
    for nothing in ("", "\n"):
        with pytest.raises(InputError, match="empty") as refusal:
            read(save(nothing))
        assert not isinstance(refusal.value, NoEvents)


def test_the_fingerprint_is_of_the_rows(save):
    frame = pl.read_csv(STARS.encode())
    assert fingerprint(read(save(STARS))) == fingerprint(read(frame.reverse()))
    others = [frame, frame[1:], frame.with_columns(pl.col("user") + 1), frame.with_columns(rating=3)]
    assert len({fingerprint(read(other)) for other in others}) == 4


@pytest.mark.parametrize(
    ("type_", "quantity", "meaning"),
    [
        (None, None, Meaning(Kind.UNTYPED, 1, None)),
        (None, -2, Meaning(Kind.RETURN, 1, -2)),
        ("Add to cart", 2, Meaning(Kind.CART, 3, None)),
        ("purchase", None, Meaning(Kind.PURCHASE, 5, 1)),
        ("refund", 2, Meaning(Kind.RETURN, 1, -2)),
        ("thumbs_down", 1, Meaning(Kind.DISLIKE, 1, None)),
        ("impression", None, Meaning(Kind.OTHER, 0, None)),
        ("skip", None, None),
    ],
)
def test_what_one_event_means(type_, quantity, meaning):
    assert EventRules().meaning(type_, quantity) == meaning


@pytest.mark.parametrize(
    ("export", "weights"),
    [
        ("user,item,quantity\n1,7,2", [1, 0.2]),
        ("user,item,price\n1,7,2.50", [1, 0.2]),
        ("user,item\n1,7", [5, 1]),
        ("user,item,type,quantity\n1,7,purchase,2", [5, 1]),
    ],
)
def test_a_later_purchase_weighs_as_much_as_an_exported_order(save, export, weights):
    rules = read(save(export)).rules
    later = read(save("user,item,type\n1,8,purchase\n1,9,view"), rules=rules)
    assert later.to_frame()["weight"].to_list() == weights
