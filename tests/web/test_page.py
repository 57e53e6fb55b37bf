import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.jobs import eventually

MARKUP = ["<script>", "<img src=x onerror=document.title='ran'>"]
QUIET_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS)


@pytest.fixture
def open_page(browser):
    """Opens a worker's page. Afterwards, checks that it raised nothing and asked nobody else."""
    faults = []

    def open_page(worker, **context):
        eventually(worker.is_ready)
        address = f"http://127.0.0.1:{worker.port}/"
        page = browser.new_context(**context).new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.goto(address)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not faults


def send(job, store, *baskets_and_times):
    job.send({"store": store, "items": items} for items, n in baskets_and_times for _ in range(n))


def test_it_follows_the_stream_and_answers_what_if(new_job, open_page):
    job = new_job(input={"key": "store"})
    page = open_page(job.start())
    rows = page.locator("#itemsets .items")
    expect(page.locator("#problem")).to_have_text("No key has a slide yet.")

    send(job, "north", (["tea", "jam"], 9), (["soap"], 1))
    expect(rows).to_have_text(["jamtea"])
    expect(page.locator("#problem")).to_be_hidden()
    send(job, "north", (["milk"], 10))
    expect(rows).to_have_text(["milk", "jamtea"])
    expect(page.locator("#changes .added")).to_have_text(["milk10"])
    expect(page.locator("#itemsets .trend").last).to_have_accessible_name("from 90.0% to 0.00%")

    page.get_by_label("Minimum support").fill("0.01")
    expect(rows).to_have_text(["milk", "jamtea", "soap"])
    page.get_by_label("Weights").fill("1, 9")
    expect(rows).to_have_text(["jamtea", "milk", "soap"])
    page.get_by_label("Search items").fill("SOA")
    expect(rows).to_have_text(["soap"])
    page.get_by_label("Weights").fill("1, -1")
    expect(page.locator("#problem")).to_contain_text("weights must be positive")
    page.get_by_role("button", name="Reset").click()
    expect(rows).to_have_text(["milk", "jamtea"])

    send(job, "south", (["rice"], 10))
    expect(page.locator("#keys option")).to_have_count(2)
    page.get_by_label("Key").fill("south")
    expect(rows).to_have_text(["rice"])


def test_markup_stays_text_and_fits_a_phone_behind_a_token(new_job, open_page):
    items = sorted([*MARKUP, "w" * 300])
    job = new_job(
        input={"key": "store"},
        mining={"emit": ["closed", "alerts"]},
        http={"token": "sesame"},
    )
    with job.path.open("a") as config:
        config.write(f"\n[[alerts.watch]]\nitems = {json.dumps(items)}\nmin_support = 0.5")
    worker = job.start()
    send(job, MARKUP[0], (items, 30))
    login = {"username": "anyone", "password": "sesame"}
    page = open_page(worker, http_credentials=login, viewport={"width": 360, "height": 700})
    for place in ("#itemsets", "#changes", "#alerts"):
        expect(page.locator(f"{place} bdi")).to_have_text(items)
    expect(page.locator("body script, main img")).to_have_count(0)
    assert page.title() == f"{job.name} · streamjobs"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
