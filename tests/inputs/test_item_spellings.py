"""Items that are one, items that only look so, and several items or fields in one value."""

import random
import unicodedata

import pytest

from streamjobs import Miner, SettingsError, load
from streamjobs.inputs.fields.list_text import listed_items
from streamjobs.inputs.lookalikes import DistinctItems
from streamjobs.mining.store.rows import Rows
from streamjobs.state.entries import encode_versioned
from streamjobs.state.settings import FixedSettings
from tests.support.inputs import ENCODERS, baskets, decode, reasons

PIECES = [
    "a",
    "long enough",
    " ",
    "\t",
    "\xa0",
    "\u3000",
    "é",
    "e\u0301",
    "\u212b",
    "茶",
    "\u1100\u1161",
]


def test_rows_are_tidy_wherever_the_odd_character_is():
    rng = random.Random(1)
    for _ in range(3000):
        row = ["".join(rng.choices(PIECES, k=rng.randint(0, 3))) for _ in range(rng.randint(1, 2))]
        tidy = [unicodedata.normalize("NFC", item.strip()) or None for item in row]
        assert Rows.of([row]).tolist() == [tidy]


@pytest.mark.parametrize("format", ENCODERS)
def test_messages_have_one_spelling_for_each_item(format):
    lists = [{"items": ["fig ", "pure\u0301e", ""]}, ["\xa0fig", "purée", float("nan")]]
    assert baskets(decode(*lists, format=format).events) == [{"fig", "purée"}] * 2
    events = decode({"a": " x", "b": "", "c": float("nan")}, format=format, attributes=list("abc"))
    assert baskets(events.events) == [{"a=x"}]


def test_the_nan_that_python_writes_in_json_is_no_item():
    assert baskets(decode(b'["fig", NaN, "a\\"NaN"]', format="json").events) == [{"fig", 'a"NaN'}]


def test_a_value_stays_with_its_item_beside_one_that_is_dropped():
    miner = Miner(batches=1, min_support=0)
    [found] = miner.push([["", " fig", "fig"]], values=[[100, 2, 3]]).closed
    assert (found.items, found.value) == (("fig",), 5)


def test_stored_rows_keep_their_spelling():
    stored = ENCODERS["msgpack"](["fig ", ""])
    assert Rows.from_bytes(stored).tolist() == [["fig ", ""]]


def test_distinct_items_are_counted_over_many_additions():
    distinct = DistinctItems()
    for start in (0, 100_000):
        numbers = range(start, start + 150_000, 2)
        distinct.add(Rows.of([[n, str(n), f"article number {n}", None] for n in numbers]))
    assert str(distinct) == "250,000 distinct items"


def test_lookalikes_are_named():
    (distinct := DistinctItems()).add(
        Rows.of([["Fig", "fig", 7, "7"], ["code=5", "code=5.0", "NULL"]])
    )
    case, point, null = distinct.warnings()
    assert str(distinct) == "6 distinct items"
    assert "'Fig' and 'fig'" in case and "'code=5' and 'code=5.0'" in point and "'NULL'" in null


@pytest.mark.parametrize(
    ("text", "items"),
    [
        (
            repr(["rye, dark", "cook's salt", "a \"b\" 'c'", None]),
            ["rye, dark", "cook's salt", "a \"b\" 'c'"],
        ),
        ('["fig", 7, "\\u00e9\\ud83c\\udf75"]', ["fig", "7", "é🍵"]),
        ('{fig,"oat milk",NULL,cook\'s salt}', ["fig", "oat milk", "cook's salt"]),
        ("['fig' 'oat milk']", ["fig", "oat milk"]),
        ("[ 7 12]", ["7", "12"]),
        ("frozenset({'fig'})", ["fig"]),
        ("('fig',)", ["fig"]),
        ('c("fig", "oat")', ["fig", "oat"]),
        ("[]", []),
        ("(blank)", None),
        ("[new] fig, oat [old]", None),
        ("{'fig': 2}", None),
    ],
)
def test_a_printed_list_is_read_as_that_list(text, items):
    assert listed_items(text) == items


def test_several_fields_make_one_key_order_or_time():
    lines = [
        {"a": "x|", "b": "y", "day": "2025-03-01", "at": "00:00:01", "items": "fig"},
        {"a": "x", "b": "|y", "day": "2025-03-02", "at": "00:00:01", "items": "fig"},
        {"a": "x", "b": 3, "day": "2025-03-02", "at": "noon", "items": "fig"},
        {"a": "x", "day": "2025-03-02", "at": "00:00", "items": "fig"},
    ]
    decoded = decode(*lines, key=["a", "b"], transaction=["a", "day"], time=["day", "at"])
    assert decoded.events.keys == [r"x\||y", r"x|\|y"]
    assert decoded.events.orders[1] == "x|2025-03-02"
    assert decoded.events.times_ms.tolist() == [1_740_787_201_000, 1_740_873_601_000]
    assert reasons(decoded) == {2: "bad_time", 3: "missing_field"}


def test_a_time_format_without_a_date_is_refused():
    with pytest.raises(SettingsError, match="--time Date,Time"):
        decode(time="at", time_format="%H:%M")


def test_stored_settings_know_a_list_of_fields_again():
    def job(key):
        tables = {"batch": {"size": 1}, "window": {"batches": 1}, "mining": {"top_k": 1}}
        return load(None, tables | {"input": {"key": key}}, offline=True)

    assert FixedSettings.of(job(["shop"])).values["input.key"] == "shop"
    assert encode_versioned(FixedSettings.of(job(["shop"]))) == encode_versioned(
        FixedSettings.of(job("shop"))
    )
    stored = FixedSettings.of(job(["shop", "till"]))
    assert stored.values["input.key"] == ["shop", "till"]  # as MessagePack gives it back
    stored.require_kept(job(("shop", "till")))
    with pytest.raises(SettingsError, match=r"input\.key was"):
        stored.require_kept(job(["till", "shop"]))
