import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import lacking


@pytest.fixture
def find_tool():
    return lambda name: shutil.which(name) or lacking(f"{name} is not on PATH")


@pytest.fixture
def tool(find_tool):
    """Runs a program in the repository's root, and returns what it printed."""

    def run(name, *arguments, status=0, **options):
        command, root = [find_tool(name), *arguments], Path(__file__).parents[2]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    return run
