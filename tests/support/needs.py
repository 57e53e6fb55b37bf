"""What some tests cannot run without."""

import os

import pytest

from benchmarks import datasets

needs_data = pytest.mark.skipif(not datasets.FOLDER, reason="STREAMJOBS_DATA is not set")


def lacking(reason):
    """Skips the test for want of a program. CI has them all, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
