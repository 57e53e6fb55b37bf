import csv
import io
import json
from types import SimpleNamespace

import pytest

from streamjobs.formats.export import CsvExport, to_dataframe

ITEMSETS = [
    SimpleNamespace(items=("007",), count=2, support=1.5),
    SimpleNamespace(items=('=CMD("x")', "a, b"), count=3, support=2.0),
]


def exported(key):
    CsvExport(stream := io.BytesIO(), ["key"]).write(ITEMSETS, key)
    return list(csv.DictReader(io.StringIO(stream.getvalue().decode())))


def test_items_come_back_from_csv_exactly():
    rows = exported("north")
    assert [json.loads(row["items"]) for row in rows] == [["007"], ['=CMD("x")', "a, b"]]
    assert [(row["key"], row["count"], row["support"]) for row in rows] == [
        ("north", "2", "1.5"),
        ("north", "3", "2.0"),
    ]


@pytest.mark.parametrize("key", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_no_cell_starts_a_formula(key):
    assert {row["key"] for row in exported(key)} == {f"'{key}"}


def test_a_dataframe_lists_the_highest_support_first():
    assert to_dataframe(ITEMSETS).to_dict("list") == {
        "items": [('=CMD("x")', "a, b"), ("007",)],
        "length": [2, 1],
        "count": [3, 2],
        "support": [2.0, 1.5],
    }
