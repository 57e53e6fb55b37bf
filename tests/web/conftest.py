"""One browser, and one job whose keys the tests share out among themselves."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from streamjobs.kafka.provisioning import create_topics
from tests.support.jobs import Job, eventually
from tests.support.needs import lacking
from tests.web.shop import MARKUP, TOKEN, WATCHED, hurry

QUIET_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
QUICK_POLLS = "{ const set = setTimeout; setTimeout = (act, ms) => set(act, ms / 3); }"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        lacking("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS)


@pytest.fixture(scope="module")
def shop(tmp_path_factory, bootstrap, admin, module_job_name):
    """A running job with a window for each store, behind a token."""
    tables = {
        "input": {"key": "store"},
        "mining": {"emit": ["frequent", "closed", "alerts"]},
        "alerts": {"rises": False, "warm_up": 1},
        "http": {"token": TOKEN},
    }
    with Job(tmp_path_factory.mktemp("shop"), bootstrap, module_job_name, **tables) as job:
        with job.path.open("a") as config:
            for items in (WATCHED, MARKUP):
                config.write(f"\n[[alerts.watch]]\nitems = {json.dumps(items)}\nmin_support = 0.3")
        create_topics(admin, {job.input: {}}, 1)
        eventually(job.start(prepare=hurry).is_ready)
        yield job


@pytest.fixture
def open_page(browser):
    """Opens a job's page. Afterwards, checks that it raised nothing and asked nobody else."""
    faults = []

    def open_page(job, view="", address=None, **context):
        address = address or f"http://127.0.0.1:{job.workers[0].port}/"
        login = {"username": "anyone", "password": TOKEN}
        page = browser.new_context(http_credentials=login, **context).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.add_init_script(QUICK_POLLS)
        page.goto(address + view)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not faults
