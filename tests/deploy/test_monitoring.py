"""The alert rules and the dashboard, against promtool and a Prometheus that scrapes a worker."""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from string import Template

from tests.support.baskets import baskets
from tests.support.broker import free_ports
from tests.support.jobs import eventually

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "helm/files/rules.yaml"
DASHBOARD = DEPLOY / "helm/files/dashboard.json"
VARIABLES = {"namespace": ".*", "job": "shop", "__rate_interval": "1m"}


@contextmanager
def prometheus(program, folder, worker):
    """Runs with the Compose stack's config, sped up. Yields a function that evaluates a query."""
    config = (DEPLOY / "compose/prometheus.yaml").read_text()
    config = re.sub(r"\d+s\b", "500ms", config.replace("worker:6066", f"127.0.0.1:{worker.port}"))
    (folder / "prometheus.yml").write_text(config)
    shutil.copy(RULES, folder)
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def evaluate(query):
        url = f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}"
        try:
            with urllib.request.urlopen(url, timeout=20) as answer:
                series = json.load(answer)["data"]["result"]
        except OSError:
            return []
        return [each for each in series if each["value"][1] != "NaN"]

    options = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"
    with subprocess.Popen([program, *options, f"--web.listen-address={address}"], cwd=folder) as it:
        try:
            yield evaluate
        finally:
            it.kill()


def test_each_rule_fires_when_it_should_and_only_then(tool):
    tool("promtool", "check", "rules", RULES)
    tool("promtool", "test", "rules", "tests/deploy/rule_cases.yaml")


def test_a_live_worker_feeds_every_panel_and_rule(tool, find_tool, new_job, tmp_path):
    program = find_tool("prometheus")
    job = new_job(mining={"max_itemsets": 2})
    worker = job.start()
    with prometheus(program, tmp_path, worker) as evaluate:
        eventually(worker.is_ready)
        eventually(lambda: evaluate("streamjobs_consumer_lag"))
        job.send([*baskets(50), b"\xc1"])
        job.catch_up()
        tool("promtool", "check", "metrics", input=worker.get("/metrics")[1])

        def firing():
            return {each["metric"]["alertname"] for each in evaluate('ALERTS{alertstate="firing"}')}

        eventually(lambda: firing() == {"StreamjobsDeadLetters", "StreamjobsTruncated"})
        # Or a quiet job would count as stalled.
        eventually(lambda: evaluate("sum(streamjobs_consumer_lag) == 0"))

        panels = json.loads(DASHBOARD.read_text())["panels"]
        queries = [target["expr"] for panel in panels for target in panel["targets"]]
        queries += re.findall(r"streamjobs_\w+", RULES.read_text() + DASHBOARD.read_text())
        assert not [
            query for query in queries if not evaluate(Template(query).substitute(VARIABLES))
        ]
