import subprocess
import sys
from importlib.metadata import version

import pytest

from streamjobs.cli import COMMANDS
from streamjobs.config import load
from tests.support.commands import invoke


def imported_by(*arguments, **more):
    command = [sys.executable, "-X", "importtime", "-m", "streamjobs", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, **more)
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "click" in modules
    assert not modules & {"numpy", "pydantic", "rich", "confluent_kafka"}


def test_mine_imports_no_kafka():
    flags = ["--batch-size", "1", "--batches", "1", "--min-support", "1"]
    modules = imported_by("mine", "-", *flags, input="a b\n")
    assert not modules & {"faust", "confluent_kafka", "pyarrow"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_exists(name):
    assert invoke(name, "--help").exit_code == 0


def test_version():
    assert invoke("--version").stdout == f"streamjobs {version('streamjobs')}\n"


def test_init_writes_a_job_that_loads_and_overwrites_nothing(tmp_path):
    path = tmp_path / "job.toml"
    assert invoke("init", path).exit_code == 0
    assert load(path).name == "baskets"
    path.write_text("mine")
    again = invoke("init", path)
    assert (again.exit_code, path.read_text()) == (1, "mine")
    assert "File exists" in again.stderr
