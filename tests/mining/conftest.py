import random
from collections import Counter

import pytest

from streamjobs.mining import choice
from streamjobs.mining.choice import Slider
from streamjobs.mining.methods.constructive import ConstructiveSet
from streamjobs.mining.methods.ledger import Ledger
from streamjobs.mining.search import bounds, matrix, passes, team, threads
from streamjobs.mining.search.roots import Costs


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, help="run only so many seeds of each seeded test")


def pytest_collection_modifyitems(config, items):
    def seed(item):
        return item.callspec.params.get("seed", 0) if hasattr(item, "callspec") else 0

    if seeds := config.getoption("seeds", None):
        items[:] = [item for item in items if seed(item) < seeds]


@pytest.fixture
def rng(request, monkeypatch):
    """A seeded generator, which also picks the choices that should never affect a result."""
    rng = random.Random(request.node.name)
    build = matrix.build
    alone_share = rng.choice([0, 1, 100, 10**6])
    monkeypatch.setattr(matrix, "build", lambda *args: build(*args[:-1], alone_share))
    monkeypatch.setattr(team, "_WORK_WORTH_A_THREAD", rng.choice([1, 3000, 10**9]))
    monkeypatch.setattr(threads, "THREADS", rng.choice([2, 3]))
    monkeypatch.setattr(passes, "_RISES_BEFORE_HALVING", rng.choice([1, 4]))
    monkeypatch.setattr(team, "_COSTS", Costs(rng.choice([0, 250]), rng.choice([0, 4, 10**6])))
    if rng.random() < 0.5:  # a matrix in many sections, and a table that starts small
        for name in ("_CELLS_A_SECTION", "_CELLS_AN_ID", "_CELLS_WORTH_A_THREAD"):
            monkeypatch.setattr(matrix, name, 1)
        monkeypatch.setattr(passes, "_USUAL_ROOM", 0)
    return rng


@pytest.fixture
def limit_size(monkeypatch):
    """`limit_size(n)` allows every output a size of n, whatever its budget."""
    monkeypatch.setattr(bounds, "BYTES_A_SET", 0)
    return lambda size: monkeypatch.setattr(bounds, "FEWEST_BYTES", size)


@pytest.fixture
def prefer(monkeypatch):
    """`prefer(method)` has it chosen wherever it can be, and counts the slides of each method."""
    slides = Counter()

    def count(method, kind):
        def slide(*args):
            result = original(*args)
            slides[method] += result is not None
            return result

        original = kind.slide
        monkeypatch.setattr(kind, "slide", slide)

    def choose(method):
        monkeypatch.setattr(Slider, "_ledger_pays", lambda *_: method == "ledger")
        monkeypatch.setattr(
            Slider, "_is_cheaper_by_transaction", lambda _: method == "constructive"
        )
        monkeypatch.setattr(choice, "_LEDGER_COUNTS_PER_CELL", 100_000)
        return slides

    count("ledger", Ledger)
    count("constructive", ConstructiveSet)
    return choose
