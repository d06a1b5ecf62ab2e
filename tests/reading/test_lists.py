"""Pairs and lists of ids."""

import polars as pl
import pytest

from lately.reading import read_ids, read_pairs


@pytest.mark.parametrize(
    "text",
    [
        "2,9\n1,8\n2,9",
        "item;user\r\n9;2\r\n8;1\r\n9;2\r\n",
        "user,item,rank,score,source,title\n2,9,1,,trending,'=A\n1,8,1,0.5,auto,B\n2,9,1,,trending,C",
        "2\t9\t5\t881250949\n1\t8\t4\t881250949\n2\t9\t3\t881250949",
        '{"user":2,"item":9}\n{"user":1,"item":8}\n{"user":2,"item":9}',
    ],
)
def test_pairs_keep_their_order(save, text):
    assert read_pairs(save(text)).rows() == [(2, 9), (1, 8), (2, 9)]


@pytest.mark.parametrize("text", ["", "\n", "user,item,rank\n"])
def test_no_pairs(save, text):
    assert read_pairs(save(text)).shape == (0, 2)


def test_only_the_spreadsheet_guard_is_undone(save):
    written, meant = (
        ["'=1", "'@a", "'-a", "'\ta", "-5", "'-5", "'a"],
        ["=1", "@a", "-a", "\ta", "-5", "'-5", "'a"],
    )
    assert read_ids(save("\n".join(written))) == meant
    assert (
        read_pairs(save("user,item\n" + "".join(f"1,{item}\n" for item in written)))["item"].to_list()
        == meant
    )
    assert read_pairs(pl.DataFrame({"user": 1, "item": written}))["item"].to_list() == written


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_ids_one_a_line(save, encoding):
    text = '007\r\n\r\n Zoë \r\nNA\r\nBANK CHARGES\r\n17850.0\r\n"a,b"\r\nc,d'
    assert read_ids(save(text.encode(encoding))) == [
        "007",
        "Zoë",
        "NA",
        "BANK CHARGES",
        "17850",
        "a,b",
        "c,d",
    ]
    assert read_ids(save("".encode(encoding))) == []


def test_a_pair_may_ask_about_any_user(save):
    assert read_pairs(save("user,item\n7,1\n" + "-1,2\n" * 5))["user"].to_list() == [7, *[-1] * 5]
