"""A worker, Apache Kafka and Prometheus Alertmanager, all real."""

import json
import os
import shutil
import signal
import subprocess
import sys
import urllib.request
from datetime import datetime

import pytest

from streamjobs.agents.alertmanager import attribute_labels
from tests.support.broker import free_ports
from tests.support.jobs import eventually

PROGRAM = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
pytestmark = pytest.mark.skipif(
    not PROGRAM and not os.environ.get("CI"), reason="Alertmanager is not installed"
)

TABLES = {"batch": {"size": 50}, "window": {"batches": 8}, "state": {"partitions": 1}}
CALM = [["tea"]] * 50
INCIDENT = [["tea"]] * 20 + [["torch", '<b>"é"']] * 30


class Alertmanager:
    def __init__(self, folder):
        self._folder, self._address = folder, f"127.0.0.1:{free_ports(1)[0]}"
        self.url, self.process = f"http://{self._address}", None
        route = {"receiver": "nobody", "routes": [{"receiver": "eu", "matchers": ["region=eu"]}]}
        settings = {"route": route, "receivers": [{"name": "nobody"}, {"name": "eu"}]}
        (folder / "alertmanager.yml").write_text(json.dumps(settings))

    def start(self):
        flags = ["--config.file=alertmanager.yml", "--storage.path=data", "--log.level=error"]
        flags += [f"--web.listen-address={self._address}", "--cluster.listen-address="]
        self.process = subprocess.Popen([PROGRAM, *flags], cwd=self._folder)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def active(self):
        try:
            with urllib.request.urlopen(f"{self.url}/api/v2/alerts", timeout=20) as response:
                return json.load(response)
        except OSError:
            return None


@pytest.fixture
def alertmanager(tmp_path):
    server = Alertmanager(tmp_path)
    yield server
    server.kill()


def test_alertmanager_follows_the_committed_alerts_through_outages_and_restarts(
    new_job, alertmanager
):
    url = alertmanager.url.replace("//", "//user:hunter2@")
    posting = {"url": url, "repeat_interval": "1s", "labels": {"severity": "page"}}
    job = new_job(**TABLES, mining={"emit": ["alerts", "rules"]}, alerts={"alertmanager": posting})
    job.send(CALM * 8 + INCIDENT)
    worker = job.start()
    eventually(lambda: worker.metric("alertmanager_posts_total", outcome="failed"))
    assert worker.metric("alerts_total", state="firing") == worker.metric("firing_alerts") == 1
    assert "Alertmanager" in worker.log and "hunter2" not in worker.log

    alertmanager.start()
    (first,) = eventually(alertmanager.active)
    assert first["labels"] == {
        **{"alertname": "StreamjobsRise", "job": job.name, "severity": "page"},
        "items": r'["<b>\"é\"", "torch"]',
        "incident": f"{job.name}-9",
    }
    assert "30 seen" in first["annotations"]["summary"]
    (again,) = eventually(lambda: [each for each in alertmanager.active() if each != first])
    assert again["startsAt"] == first["startsAt"]
    assert datetime.fromisoformat(again["endsAt"]) > datetime.fromisoformat(first["endsAt"])

    # Both forget everything. From here on only a resolution ends the alert, not its expiry.
    worker.stop()
    alertmanager.kill()
    alertmanager.start()
    job.configure(alerts={"alertmanager": posting | {"repeat_interval": "1h"}})
    worker = job.start()
    assert [each["labels"] for each in eventually(alertmanager.active)] == [first["labels"]]

    alertmanager.process.send_signal(signal.SIGSTOP)
    job.send(INCIDENT + CALM * 2)
    job.catch_up()
    job.send(CALM)
    job.catch_up()
    assert [record["slide"] for record in job.records("rules")] == list(range(1, 14))
    alertmanager.process.send_signal(signal.SIGCONT)
    eventually(lambda: alertmanager.active() == [])
    published = [(record["slide"], record["state"]) for record in job.records("alerts")]
    assert published == [(9, "firing"), (12, "resolved")]


def test_a_worker_killed_in_an_incident_alerts_as_mine_does_and_is_routed_by_an_attribute(
    new_job, alertmanager, tmp_path
):
    def failing(requests):
        return [["region=us"]] * (50 - requests) + [["region=eu", "status=500"]] * requests

    alertmanager.start()
    alerts = {"alertmanager": {"url": alertmanager.url, "repeat_interval": "1s"}, "drops": False}
    job = new_job(**TABLES, mining={"emit": ["alerts"]}, alerts=alerts, output={"format": "json"})
    before, during, after = failing(0) * 8 + failing(30), failing(20) * 12, failing(0) * 3
    job.send(before)
    worker = job.start()
    (routed,) = eventually(alertmanager.active)
    assert routed["receivers"] == [{"name": "eu"}]
    assert (routed["labels"]["status"], routed["labels"]["severity"]) == ("500", "ticket")

    job.send(during)
    worker.kill()
    job.start()
    eventually(lambda: [a["annotations"]["observed"] for a in alertmanager.active()] == ["20"])
    job.send(after)
    job.catch_up()
    (file := tmp_path / "all.dat").write_text("\n".join(map(" ".join, before + during + after)))
    mine = [sys.executable, "-m", "streamjobs", "mine", file, "--config", job.path]
    offline = subprocess.check_output([*mine, "--output", "jsonl"]).splitlines()

    def untimed(records):
        return [each | {"time": None, "fired_at": None} for each in records]

    assert [each["state"] for each in job.records("alerts")] == ["firing", "resolved"]
    assert untimed(job.records("alerts")) == untimed(map(json.loads, offline))


@pytest.fixture
def second_replica(tmp_path):
    (folder := tmp_path / "second").mkdir()
    server = Alertmanager(folder)
    yield server
    server.kill()


def test_each_replica_is_told_of_an_alert_and_its_end_whichever_is_away(
    new_job, alertmanager, second_replica
):
    posting = {"url": [alertmanager.url, second_replica.url], "repeat_interval": "1h"}
    job = new_job(**TABLES, mining={"emit": ["alerts"]}, alerts={"alertmanager": posting})
    second_replica.start()
    job.send(CALM * 8 + INCIDENT)
    worker = job.start()
    (firing,) = eventually(second_replica.active)
    alertmanager.start()
    assert [each["labels"] for each in eventually(alertmanager.active)] == [firing["labels"]]
    assert '"replica": 1' in worker.log

    second_replica.process.send_signal(signal.SIGSTOP)
    job.send(CALM * 4)
    eventually(lambda: alertmanager.active() == [])
    second_replica.process.send_signal(signal.SIGCONT)
    eventually(lambda: second_replica.active() == [])


def test_attributes_become_valid_labels_that_replace_no_others():
    items = ["client.version=2", "job=backup", "tag=a", "tag=b", "5xx=yes", "tea", "empty="]
    assert attribute_labels(items, taken={"job"}) == {
        "client_version": "2",
        "item_job": "backup",
        "tag": "a,b",
        "item_5xx": "yes",
    }
