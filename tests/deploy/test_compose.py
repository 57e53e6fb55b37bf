"""The Compose stack, as far as it can be judged without a Docker engine."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from streamjobs.config import load
from tests.support.jobs import eventually

STACK = Path(__file__).parents[2] / "deploy/compose"


@pytest.fixture
def services(tool):
    text = tool("docker-compose", f"--file={STACK}/compose.yaml", "config", "--format=json")
    return json.loads(text)["services"]


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert volumes and all(Path(volume["source"]).is_file() for volume in volumes)


def test_the_broker_is_where_the_job_looks_for_it(services):
    address = load(STACK / "job.toml").kafka_properties["bootstrap.servers"]
    assert f"://{address}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_the_sample_producer_fills_the_input_topic(services, new_job, tmp_path):
    job = new_job()
    shutil.copy(job.path, tmp_path / "job.toml")
    shutil.copy(STACK / "baskets.py", tmp_path)
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["sh", "-c", *services["producer"]["command"]]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | path, process_group=0) as shell:
        try:
            eventually(lambda: sum(job.ends(job.input).values()) > 100)
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
