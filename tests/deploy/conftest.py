import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def find_tool():
    """Without the program, a test skips; in CI it fails."""

    def find(name):
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        return shutil.which(name) or refuse(f"{name} is not on PATH")

    return find


@pytest.fixture
def tool(find_tool):
    """Runs a program in the repository's root, and returns what it printed."""

    def run(name, *arguments, status=0, **options):
        command, root = [find_tool(name), *arguments], Path(__file__).parents[2]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    return run
