"""Alerts see a counted row as so many transactions."""

import pytest

from streamjobs import Miner
from streamjobs.alerts.detector import Detector
from tests.support.windowing import job

ROWS = [["a", "b"], ["a"], [], ["a", "x", "y"]]
COUNTS = [[60, 70, 69, 1]] * 6 + [[60, 70, 40, 30]] + [[60, 70, 69, 1]] * 3


def alerts_of(pushes):
    mining = {"min_support": 0.05, "emit": ["alerts"]}
    config = job(batch={"size": 200}, window={"batches": 6}, mining=mining)
    miner, detector, alerts = Miner(batches=6, **mining), Detector(config), []
    for number, arguments in enumerate(pushes, 1):
        miner.push(*arguments)
        alerts += detector.slide(miner, number)
    return alerts


@pytest.mark.parametrize("scale", [1, 10**9])
def test_counted_rows_raise_the_alerts_of_their_repeats(scale):
    def figures(alert, scale=1):
        return alert.state, alert.items, alert.since, alert.recent.count // scale, alert.growth

    repeats = ([row for row, n in zip(ROWS, own, strict=True) for _ in range(n)] for own in COUNTS)
    expected = alerts_of([batch] for batch in repeats)
    found = alerts_of((ROWS, [count * scale for count in own]) for own in COUNTS)
    assert [alert.state for alert in expected] == ["firing", "resolved"]
    assert [figures(alert, scale) for alert in found] == list(map(figures, expected))
