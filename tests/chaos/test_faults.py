import pytest

from tests.chaos.suite import FAULT_KINDS, run_suite


@pytest.mark.timeout(600)
def test_no_slide_is_lost_repeated_or_changed_by_one_fault_of_every_kind(new_cluster):
    with new_cluster() as cluster:
        assert run_suite(cluster, FAULT_KINDS, seed=0) > 100
