import random
import threading
from types import SimpleNamespace

import pytest

from streamjobs.kafka import state_index
from streamjobs.kafka.clients import BrokerError, new_producer
from streamjobs.kafka.scan import Scan
from streamjobs.kafka.state import StateLog
from streamjobs.kafka.state_index import entry_group
from streamjobs.kafka.topics import PIECE_BYTES
from streamjobs.kafka.transactions import Outgoing
from tests.support.jobs import eventually

EAGER_COMPACTION = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0"}


@pytest.fixture
def config(bootstrap, job_name, new_topic):
    new_topic(".state", config={"cleanup.policy": "compact", **EAGER_COMPACTION})
    return SimpleNamespace(name=job_name, kafka_properties={"bootstrap.servers": bootstrap})


@pytest.fixture
def store(config):
    producer = new_producer(
        config, {"transactional.id": config.name, "queue.buffering.max.messages": 0}
    )
    producer.init_transactions()

    def in_a_transaction(records, end=producer.commit_transaction):
        producer.begin_transaction()
        for each in records:
            producer.produce(each.topic, each.value, each.key, on_delivery=each.on_delivery)
        producer.flush()
        end()

    in_a_transaction.abort = producer.abort_transaction
    return in_a_transaction


@pytest.fixture
def small_index(monkeypatch):
    monkeypatch.setattr(state_index, "UNINDEXED_RECORDS", 20)
    monkeypatch.setattr(state_index, "PAGE_ROWS", 16)


@pytest.fixture
def fetched(monkeypatch):
    """Every message that a scan has been given."""
    messages, fetch = [], Scan.fetch

    def noting_fetch(scan, wait_s):
        messages.extend(news := fetch(scan, wait_s))
        return news

    monkeypatch.setattr(Scan, "fetch", noting_fetch)
    return messages


def owner_of(config, admin):
    state = StateLog(config, 0)
    state.read(admin)
    return state


def applied(entries, changes):
    return {name: value for name, value in (entries | changes).items() if value is not None}


def only(entries, groups):
    return {name: value for name, value in entries.items() if entry_group(name) in groups}


def random_changes(rng, keys):
    names = (b"key/%d/%d" % (rng.randrange(keys), rng.randrange(4)) for _ in range(40))
    changes = {name: rng.choice([None, rng.randbytes(5), rng.randbytes(9)]) for name in names}
    return dict(list(changes.items())[: rng.choice([0, 3, 40])])


def test_entries_of_any_size_grow_shrink_and_vanish_across_restores(config, admin, store):
    large, expected = bytes(range(256)) * (PIECE_BYTES // 100), {}
    steps = [
        {b"a/0": large, b"b/0": large, b"c/0": b""},
        {b"a/0": b"small", b"b/0": None},
        {b"b/0": b"back"},
    ]
    for offset, changes in enumerate([*steps, {}]):
        state, reader = StateLog(config, 0), StateLog(config, 0)
        assert state.read(admin) == expected
        assert reader.read_groups(admin, [b"b", b"c"]) == only(expected, [b"b", b"c"])
        assert state.chunk_offset == reader.chunk_offset == (offset - 1 if offset else None)
        store(state.write(changes, offset))
        expected = applied(expected, changes)


def test_state_of_another_version_is_refused(config, admin, store):
    store([Outgoing(f"{config.name}.state", b"\x03\0\0\0\0cursor", b"1")])
    with pytest.raises(BrokerError, match="known version"):
        StateLog(config, 0).read(admin)
    with pytest.raises(BrokerError, match="known version"):
        StateLog(config, 0).read_groups(admin, [b"a"])


def test_a_transaction_that_stays_open_does_not_hold_up_a_group(config, admin, store, monkeypatch):
    monkeypatch.setattr("streamjobs.kafka.state.OPEN_TRANSACTION_WAIT_S", 0.1)
    state = owner_of(config, admin)
    store(state.write({b"a/0": b"committed"}, 1))
    store(state.write({b"a/0": b"open"}, 2), end=lambda: None)
    assert StateLog(config, 0).read_groups(admin, [b"a"]) == {b"a/0": b"committed"}


def test_a_log_with_no_index_is_read_and_gains_one_at_its_next_commit(
    config, admin, store, fetched
):
    entries = {b"key/%d/0" % key: b"%d" % key for key in range(150_000)}
    first_release = entries | {b"cursor": b"7"}
    topic = f"{config.name}.state"
    store(Outgoing(topic, b"\x01\0\0\0\0" + name, value) for name, value in first_release.items())
    assert StateLog(config, 0).read_groups(admin, [b"key/5"]) == {b"key/5/0": b"5"}
    state = StateLog(config, 0)
    assert state.read(admin) == entries and state.chunk_offset == 7

    store(state.write({b"key/5/1": b"new"}, 8))
    fetched.clear()
    found = StateLog(config, 0).read_groups(admin, [b"key/5", b"key/none"])
    assert found == {b"key/5/0": b"5", b"key/5/1": b"new"}
    assert len(fetched) < len(entries) / 20


@pytest.mark.usefixtures("small_index")
def test_groups_are_right_across_takeovers_aborts_and_compaction(config, admin, store, fetched):
    rng, expected, state, written = random.Random(1), {}, owner_of(config, admin), 0

    def check():
        groups = [b"key/%d" % rng.randrange(60) for _ in range(3)]
        assert StateLog(config, 0).read_groups(admin, groups) == only(expected, groups)

    def has_been_compacted():
        store(state.write({}, 0))  # rolls the segment
        fetched.clear()
        assert StateLog(config, 0).read(admin) == expected
        return len(fetched) < written / 2

    for step in range(90):
        changes = random_changes(rng, keys=60)
        if step % 30 == 14:
            store(state.write(changes | {b"key/1/0": b"aborted"}, step), store.abort)
            state = owner_of(config, admin)
        else:
            store(state.write(changes, step))
            expected, written = applied(expected, changes), written + len(changes)
        if step % 5 == 4:
            check()
    eventually(has_been_compacted)
    for _ in range(8):
        check()


@pytest.mark.usefixtures("small_index")
def test_groups_are_as_of_one_recent_commit_while_the_owner_writes_on(config, admin, store):
    rng, history, state = random.Random(2), [{}], owner_of(config, admin)
    committed, done = [0], threading.Event()

    def write_on():
        while not done.is_set():
            changes = random_changes(rng, keys=30)
            history.append(applied(history[-1], changes))
            store(state.write(changes, len(history) - 1))
            committed.append(len(history) - 1)

    (writing := threading.Thread(target=write_on)).start()
    try:
        eventually(lambda: committed[-1] > 5)
        for key in range(20):
            before, reader = committed[-1], StateLog(config, 0)
            groups = [b"key/%d" % key, b"key/29"]
            found = reader.read_groups(admin, groups)
            assert reader.chunk_offset >= before
            assert found == only(history[reader.chunk_offset], groups)
    finally:
        done.set()
        writing.join()


@pytest.mark.usefixtures("small_index")
def test_a_group_too_large_for_a_page_is_still_read(config, admin, store, monkeypatch):
    monkeypatch.setattr(state_index, "MAX_PAGE_ROWS", 50)
    entries = {b"global/%d" % number: b"x" for number in range(100)}
    store(owner_of(config, admin).write(entries | {b"job/0": b"y"}, 1))
    assert StateLog(config, 0).read_groups(admin, [b"global"]) == entries
