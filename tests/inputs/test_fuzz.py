"""Damaged input is used or refused: nothing crashes, hangs or spoils its neighbours."""

import os
import random
from contextlib import suppress

import pytest

from streamjobs.config import InputConfig
from streamjobs.errors import InputError
from streamjobs.inputs.files import delimited
from streamjobs.inputs.messages.decoder import MessageDecoder
from tests.inputs.test_files import BASKETS, LONG, ORDER_LINES, as_parquet
from tests.support.inputs import ENCODERS, baskets, message, read

ROUNDS = int(os.environ.get("STREAMJOBS_FUZZ_ROUNDS", "300"))
TROUBLE = [
    b'"',
    b"\n",
    b",",
    b" ",
    b"\0",
    b"\xff",
    b"[",
    b"{",
    b"\xdd",
    b"\xc7",
    b"e999",
    b"9" * 30,
]
SCALARS = [
    None,
    True,
    -1,
    2**63,
    1e308,
    float("nan"),
    "",
    "9" * 5000,
    "1e999",
    "9999-12-31",
    b"\xff",
]
DOCUMENT = {"lines": [{"sku": "a"}, {"sku": 7}], "at": "2025-06-14T08:00:00Z", "n": 3, "k": "x"}
SHAPE = {
    "items": "lines[].sku",
    "time": "at",
    "key": "k",
    "attributes": ["n", "k"],
    "buckets": {"n": [1]},
    "filter": ["n != 5", "n > -9"],
}


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 3])] = rng.choice([rng.randbytes(1), b"", *TROUBLE])
    return bytes(data)


def scrambled(value, rng):
    if rng.random() < 0.15:
        return rng.choice([*SCALARS, [value], {"sku": value}, [], {}])
    if isinstance(value, dict):
        return {name: scrambled(each, rng) for name, each in value.items()}
    return [scrambled(each, rng) for each in value] if isinstance(value, list) else value


def assert_each_is_judged_alone(settings, values):
    decoder = MessageDecoder(InputConfig(**settings))
    together = decoder.extract([message(value) for value in values])
    alone = [decoder.extract([message(value)]) for value in values]
    assert baskets(together.events) == [row for each in alone for row in baskets(each.events)]
    assert [r.index for r in together.rejected] == [n for n, e in enumerate(alone) if e.rejected]
    assert together.events
    assert together.rejected


@pytest.mark.parametrize("format", ENCODERS)
@pytest.mark.parametrize(("settings", "document"), [({}, {"items": ["a", 7]}), (SHAPE, DOCUMENT)])
def test_damaged_messages(format, settings, document):
    rng, encode = random.Random(1), ENCODERS[format]
    values = [damaged(encode(document), rng) for _ in range(ROUNDS)]
    values += [encode(scrambled(document, rng)) for _ in range(ROUNDS)]
    assert_each_is_judged_alone(settings | {"format": format}, values)


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_damaged_registry_messages(registry, format):
    rng = random.Random(2)
    good = registry.orders(format, "t", True)({"lines": [{"sku": "bread"}] * 3, "coupon": "X"})
    values = [good[:5] + damaged(good[5:], rng) for _ in range(ROUNDS)]
    values += [damaged(good, rng) for _ in range(30)]
    settings = {"format": format, "items": "lines[].sku", "registry": {"url": registry.url}}
    assert_each_is_judged_alone(settings, values)


@pytest.mark.parametrize(
    ("name", "data", "settings"),
    [
        ("a.dat", b"a b\nc\n", {}),
        ("a.csv", BASKETS.encode(), {}),
        ("a", LONG.encode(), ORDER_LINES),
        ("a.jsonl", (ENCODERS["json"](DOCUMENT) + b"\n") * 2, SHAPE),
        ("a.parquet", as_parquet(order=[1, 2], item=["a", "b"]), ORDER_LINES),
    ],
    ids=["dat", "baskets", "long", "jsonl", "parquet"],
)
def test_damaged_files(tmp_path, name, data, settings):
    rng, readable = random.Random(3), 0
    for _ in range(ROUNDS):
        (tmp_path / name).write_bytes(damaged(data, rng))
        with suppress(InputError):
            readable += bool(read(tmp_path / name, **settings))
    assert readable


def test_the_fast_and_the_careful_csv_reader_agree(tmp_path, monkeypatch):
    rng, path, compared = random.Random(4), tmp_path / "a.csv", 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(LONG.encode(), rng))
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_regular_columns", lambda *_: None)
            try:
                careful = baskets(read(path, **ORDER_LINES))
            except InputError:
                continue
        assert baskets(read(path, **ORDER_LINES)) == careful
        compared += 1
    assert compared
