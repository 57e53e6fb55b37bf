"""What a program may import, and from where."""

from importlib import import_module

import pytest

import streamjobs
from streamjobs.formats.records import RecordEncoder
from streamjobs.formats.results import decode
from tests.support.windowing import Event, Worker, chunk, job

HOMES = {
    "errors": "StreamjobsError SettingsError InputError LimitError",
    "formats.results": "Changes Snapshot Frequent Rules Alert",
    "formats.views": "Gap",
    "formats.export": "to_dataframe",
    "kafka.subscriber": "CaughtUp Subscriber",
}


@pytest.mark.parametrize("home", HOMES)
def test_the_modules_that_the_first_release_documented_still_have_their_names(home):
    module = import_module(f"streamjobs.{home}")
    for name in HOMES[home].split():
        assert getattr(streamjobs, name) is getattr(module, name)
        assert getattr(module, name).__module__ == module.__name__


def test_every_listed_name_imports():
    assert [getattr(streamjobs, name).__name__ for name in streamjobs.__all__] == streamjobs.__all__


def test_a_record_holds_the_itemsets_that_a_miner_gives():
    worker = Worker(job(batch={"size": 1}))
    worker.windows.feed([chunk(Event("a"))])
    record = decode(RecordEncoder(worker.config).slide(next(worker.windows.slides()))[0].value)
    (mined,) = streamjobs.Miner(batches=2, min_support=0.5).push([["a"]]).frequent
    assert record.itemsets == [mined] and type(record.itemsets[0]) is type(mined)
