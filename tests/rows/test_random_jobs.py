"""Tables that are kept from rows, held to brute force and to the subscriber's views."""

from collections import Counter, defaultdict
from itertools import islice
from random import Random

import pytest

from streamjobs.agents import rows as keeping
from streamjobs.agents.rows import RowKeeper, RowTopic, row_codec
from streamjobs.formats import rows
from streamjobs.formats.records import RecordEncoder
from streamjobs.formats.results import decode
from streamjobs.formats.views import Views
from streamjobs.windowing.windows import Windows
from tests.support import tables
from tests.support.random_jobs import (
    BATCHES,
    UNTIL,
    WINDOWS,
    ingested,
    random_sources,
    random_tables,
)
from tests.support.slow_job import expected_records
from tests.support.windowing import Event, chunk, job

ALL = ["frequent", "closed", "rules", "alerts"]
WATCHES = [{"items": list(items), "min_support": 0.3} for items in ("a", "bc")]


@pytest.fixture(autouse=True)
def small_steps(small_limits, monkeypatch):
    monkeypatch.setattr(rows, "FEW_ENTRIES", 8)
    monkeypatch.setattr(keeping, "DELETIONS_A_STEP", 2)


class Pipeline:
    """A worker, with dicts for its state, for its compacted topics and for a sink's tables."""

    def __init__(self, config):
        self.stored, self.views = {}, Views()
        self.topics, self.tables = defaultdict(dict), defaultdict(dict)
        self.needless = 0  # messages that changed no row, but for its slide and time
        self.restart(config)

    def restart(self, config):
        self.config, self.windows = config, Windows(config, dict(self.stored))
        codecs = {output: row_codec(config, output) for output in config.output.rows}
        topics = [RowTopic(o, o, rows.ROW_KINDS[o], each, each.form) for o, each in codecs.items()]
        self.keeper = RowKeeper(
            topics, 0, self.windows, self.stored, lambda at: set(self.topics[at.topic])
        )

    def steps(self, most=None):
        """Gives the slides of each step, once their rows have been applied."""
        encode = RecordEncoder(self.config).slide
        for slides in islice(self.windows.steps(), most):
            for record in (record for keyed in slides for record in encode(keyed)):
                self.views.apply(decode(record.value))
            self._write(self.keeper.of_slides(slides))
            yield slides

    def commit(self, slides=None, fills=None):
        list(self.steps(slides))
        for records in islice(self.keeper.fill(), fills if slides is None else 0):
            self._write(records)
        changes = self.windows.checkpoint() | self.keeper.checkpoint()
        self.stored = {name: value for name, value in (self.stored | changes).items() if value}

    def contents(self, output):
        assert len(self.topics[output]) == len(self.tables[output])
        return tables.contents(self.tables[output].values())

    def expected(self, output):
        if output != "recommendations":
            return tables.viewed(self.views, output)
        found = {}
        for key in self.windows.known_keys():
            miner, _ = self.windows.window(key) or (None, None)
            for item in "abcd" if miner else ():
                if miner.counts([[item]]).any() and (best := miner.recommend([item])):
                    found[key, item] = (tuple(each.item for each in best),)
        return found

    def _write(self, records):
        for record in records:
            topic, table = self.topics[record.topic], self.tables[record.topic]
            topic.pop(record.key, None)
            old, new = tables.apply(table, record.key, record.value), None
            if record.value:
                topic[record.key], new = record.value, tables.unwrapped(record.value)
            unstamped = [row and row | {"slide": 0, "time": 0} for row in (old, new)]
            self.needless += unstamped[0] == unstamped[1]


@pytest.mark.parametrize("batch", BATCHES)
def test_after_each_slide_the_rows_are_those_of_brute_force_and_none_was_needless(batch):
    compared = 0
    for seed in range(20):
        rng = Random(seed)
        config = job(**random_tables(rng, batch), output={"rows": ["frequent", "closed"]})
        log, arrivals = ingested(rng, config, random_sources(rng, config))
        expected, pipeline = expected_records(arrivals, config, UNTIL), Pipeline(config)
        pipeline.windows.feed(log)
        pipeline.windows.finish()
        closed = defaultdict(dict)
        for keyed in (keyed for slides in pipeline.steps() for keyed in slides):
            key = keyed.key
            frequent, changes = expected[key][2 * keyed.number - 2 : 2 * keyed.number]
            kept = {x: v for x, v in closed[key].items() if x not in changes["removed"]}
            closed[key] = kept | changes["added"] | changes["updated"]
            for output, sets in (("frequent", frequent["itemsets"]), ("closed", closed[key])):
                table = pipeline.contents(output).items()
                assert {"".join(x): v[:2] for (k, x), v in table if k == key} == sets, seed
                compared += len(sets)
        assert not pipeline.needless, seed
    assert compared > 1000


@pytest.mark.parametrize("batch", BATCHES)
def test_the_tables_survive_restarts_new_settings_and_being_turned_off_and_on(batch):
    compared = Counter()
    for seed in range(20):
        rng = Random(seed)
        emit = rng.choice([ALL, ALL[:3]])  # without watches, keys are mined together
        fixed = random_tables(rng, batch)
        fixed["alerts"] = {"rises": False, "drops": False, "warm_up": 1, "watch": WATCHES}

        def random_job(rng=rng, emit=emit, fixed=fixed):
            output = {"rows": rng.choice([emit, [*emit, "recommendations"], emit[1:], []])}
            output["rows_format"] = rng.choice(["connect", "connect", "json"])
            mining = {"min_support": rng.choice([0, 0.25, 0.5]), "emit": emit}
            window = rng.choice([fixed["window"], fixed["window"], WINDOWS[0]])
            return job(**fixed | {"mining": mining, "window": window}, output=output)

        pipeline = Pipeline(config := random_job())
        for each in ingested(rng, config, random_sources(rng, config))[0]:
            pipeline.windows.feed([each])
            limits = rng.choice([(None, None), (None, None), (None, 1), (None, 3), (1, 0)])
            pipeline.commit(*limits)
            for output in config.output.rows if limits == (None, None) else ():
                assert pipeline.contents(output) == pipeline.expected(output), seed
                compared[output] += len(pipeline.tables[output])
            if rng.random() < 0.5:
                pipeline.restart(config := rng.choice([config, random_job()]))
    assert min(compared[output] for output in [*ALL, "recommendations"]) > 10


def test_new_settings_and_a_restart_write_only_what_differs():
    def config(min_support):
        return job(batch={"size": 4}, mining={"min_support": min_support}, output={"rows": ALL[:3]})

    pipeline = Pipeline(config(0.25))
    pipeline.windows.feed([chunk(*map(Event, ["ab", "ab", "ab", "cd"]))])
    for min_support, sizes in ((0.25, [6, 2, 4]), (0.25, [6, 2, 4]), (0.5, [3, 1, 2])):
        pipeline.commit()
        pipeline.restart(config(min_support))
        pipeline.commit()
        assert [len(pipeline.tables[output]) for output in ALL[:3]] == sizes
    assert not pipeline.needless


def test_a_recommendation_is_written_only_when_its_items_change():
    output = {"rows": ["recommendations"], "suggestions": 1}
    pipeline = Pipeline(job(window={"landmark": True}, output=output))
    for rows_of_batch, best in ((["ab", "ac"], "b"), (["ab", "ab"], "b"), (["ac"] * 8, "c")):
        pipeline.windows.feed([chunk(*map(Event, rows_of_batch))])
        pipeline.commit()
        assert pipeline.contents("recommendations")[None, "a"] == ((best,),)
    assert not pipeline.needless and "recommendations" not in pipeline.config.mining.emit


def test_a_key_that_empties_and_is_forgotten_leaves_no_row():
    keyed = {"input": {"key": "k"}, "batch": {"interval": "10ms"}, "output": {"rows": ALL[:3]}}
    pipeline = Pipeline(job(**keyed))
    pipeline.windows.feed([chunk(Event("ab", 5, "north"), watermark=10)])
    pipeline.commit()
    assert [len(pipeline.tables[output]) for output in ALL[:3]] == [3, 1, 2]
    pipeline.restart(job(**keyed | {"output": {}}))
    pipeline.windows.feed([chunk(watermark=1000)])
    pipeline.commit()
    pipeline.windows.tick(10**15)
    pipeline.commit()
    assert not list(pipeline.windows.known_keys()) and b"rows" not in pipeline.stored
    pipeline.restart(job(**keyed))
    pipeline.commit()
    assert not any(pipeline.tables.values())
