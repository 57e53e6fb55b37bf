"""The page in a real browser. Each test has keys of its own in the shared job."""

import json
import os
import re
import signal
import time

from playwright.sync_api import expect

from streamjobs.kafka.provisioning import create_topics
from tests.support.commands import invoke
from tests.support.jobs import Job, eventually
from tests.support.records import record
from tests.web.proxy import tls_proxy
from tests.web.shop import MARKUP, TOKEN, WATCHED, alert_of, hurry, publish, send

PHONE = {"width": 360, "height": 700}
CLOCK = r"\d\d:\d\d:\d\d"
TEA, SOAP, MILK = ["jam", "tea"], ["soap", "towel"], ["eggs", "milk"]


def rows(page):
    return page.locator("#itemsets .items")


def incident(page, key):
    return page.locator(".incident", has=page.get_by_role("link", name=key, exact=True))


def test_it_follows_the_stream_and_the_address_holds_the_view(shop, open_page):
    send(shop, "north", (TEA, 9), (SOAP, 1))
    page = open_page(shop)
    expect(page).to_have_url(re.compile(r"\?key=."))
    page.get_by_label("Key").fill("north")
    expect(rows(page)).to_have_text(["jamtea"])
    send(shop, "north", (MILK, 10))
    expect(rows(page)).to_have_text(["eggsmilk", "jamtea"])
    expect(page.locator("#itemsets .trend").last).to_have_accessible_name("from 90.0% to 0.00%")
    expect(page.locator("#published")).to_have_text(re.compile(CLOCK))
    expect(page.locator("#freshness")).to_have_text(re.compile(f"Live at {CLOCK}"))

    typed = {"Minimum support": "1%", "Weights": "1, 9", "Items, at least": "1", "Search": "OA "}
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
    page.get_by_role("combobox", name="Show").select_option("closed")
    expect(rows(page)).to_have_text(["soaptowel"])
    page.reload()
    expect(rows(page)).to_have_text(["soaptowel"])
    for label, text in (typed | {"Key": "north"}).items():
        expect(page.get_by_label(label)).to_have_value(text)
    page.get_by_role("button", name="Reset").click()
    expect(rows(page)).to_have_text(["eggsmilk", "jamtea"])
    expect(page).to_have_url(re.compile(r"\?key=north$"))

    page.get_by_label("Key").fill("nroth")
    expect(page.locator("#window-problem")).to_contain_text("no window for the key 'nroth'")
    expect(rows(page)).to_have_count(0)
    expect(page.locator("#changes-card")).to_be_hidden()


def test_it_does_not_open_on_a_key_that_has_expired(shop, open_page):
    send(shop, "harbour", (TEA, 10))
    publish(shop, "closed", [record("snapshot", 1, " expired", itemsets=[])])
    shop.catch_up()
    page = open_page(shop, "?key=harbour")
    expect(page.locator("#keys option").first).to_have_attribute("value", " expired")
    alerts = {"firing": None, "resolved": [], "totals": {"alerts": 0, "incidents": 0}}
    page.route("**/api/alerts*", lambda route: route.fulfill(json=alerts))
    page.goto(page.url.partition("?")[0])
    expect(page.get_by_text("Reading the job's alerts…")).to_be_visible()
    alerts["firing"] = []
    expect(rows(page).first).to_be_visible()
    assert "expired" not in page.url


def test_an_alert_of_another_key_fires_grows_and_resolves(shop, open_page):
    send(shop, "calm", (TEA, 10))
    send(shop, "kitchen", (WATCHED, 4), (TEA, 6))
    page = open_page(shop, "?key=calm&incidents=50")
    alert = incident(page, "kitchen")
    expect(alert.locator(".title bdi")).to_have_text(WATCHED)
    expect(alert.locator("h3")).to_contain_text(re.compile(f"since {CLOCK}"))
    expect(page.locator("[aria-live=polite]", has=alert)).to_have_count(1)
    expect(alert.locator("rect.observed")).to_have_count(1)
    at_first = float(alert.locator("dd").first.inner_text())

    send(shop, "kitchen", (WATCHED, 10))
    expect(alert.locator("rect.observed")).to_have_count(2)
    assert float(alert.locator("dd").first.inner_text()) > at_first
    alert.get_by_role("link").click()
    expect(page.locator("#slide")).to_have_text("2")
    page.go_back()
    expect(page.get_by_label("Key")).to_have_value("calm")

    send(shop, "kitchen", (TEA, 100))
    resolved = page.locator("#resolved li", has_text="kitchen")
    expect(resolved).to_contain_text(re.compile(f"Resolved at {CLOCK}, after .* from {CLOCK}"))
    expect(alert).to_have_count(0)
    resolved.get_by_text("How it went").click()
    expect(resolved.locator("rect.observed").first).to_be_visible()


def test_incidents_are_grouped_and_the_most_urgent_come_first(shop, open_page):
    fired_at = 1_700_000_000_000  # 22:13:20 UTC
    outage = {"incident": "one", "severity": "page", "fired_at": fired_at, "expected": 80.0}
    tickets = [alert_of(f"branch {number}", ["tea"]) for number in range(8)]
    pages = [
        alert_of("depot", [], kind="drop", score=9.0, **outage),
        alert_of("depot", ["card"], kind="drop", score=30.0, examples=[["cash", "tea"]], **outage),
    ]
    publish(shop, "alerts", pages + tickets)
    send(shop, "depot", (TEA, 10))
    shop.catch_up()
    expect(incident(open_page(shop), "depot")).to_be_visible()  # so the worker has read them
    page = open_page(shop, timezone_id="Asia/Tokyo")
    first = page.locator(".incident").first
    expect(first.locator("h3")).to_contain_text("pagedepotsince 15 Nov 2023 07:13:20")
    expect(page.get_by_label("Key")).to_have_value("depot")
    expect(first.locator(".title")).to_have_text(["▼ Dropcard", "▼ Dropall traffic"])
    expect(first.locator(".alert").first.locator("dd")).to_have_text(["0", "80", "100% below"])
    expect(first.locator(".examples bdi")).to_have_text(["cash", "tea"])
    expect(page.locator(".incident")).to_have_count(5)
    page.get_by_role("button", name="Show more incidents").click()
    expect(page.locator(".incident", has_text="branch")).to_have_count(8)

    ended = {"state": "resolved", "reason": "accepted as normal", "time": fired_at + 3_900_000}
    publish(shop, "alerts", [each | ended for each in tickets + pages])
    expect(page.locator("#resolved li", has_text="depot")).to_contain_text(
        "after 1 h 5 min from 15 Nov 2023 07:13:20: accepted as normal"
    )


def test_the_last_changes_outlast_snapshots(shop, open_page):
    send(shop, "daily", (TEA, 10), (MILK, 10))
    shop.catch_up()
    later_ms = int(time.time() * 1000) + 600_000
    publish(shop, "closed", [record("snapshot", 2, "daily", itemsets=[])] * 300, timestamp=later_ms)
    changes = open_page(shop, "?key=daily").locator("#changes")
    expect(changes.get_by_role("heading")).to_have_text(["Added (1)", "Updated (1)"])
    expect(changes.locator(".added")).to_have_text(["eggsmilk10"])


def test_a_setting_is_read_or_explained_beside_its_field_on_a_phone(shop, open_page):
    send(shop, "kiosk", (TEA, 9), (SOAP, 1))
    page = open_page(shop, "?key=kiosk", viewport=PHONE)
    for support, expected in [("5%", 2), ("0,5", 1), ("0,05", 2)]:
        page.get_by_label("Minimum support").fill(support)
        expect(rows(page)).to_have_count(expected)
    for label, text, hint in [
        ("Minimum support", "5", "a share from 0 to 1"),
        ("Items, at least", "2e", "a whole number"),
        ("Weights", "1, x", "Write numbers"),
        ("Weights", "3 2 1", "2 weights unused"),
    ]:
        field = page.get_by_label(label)
        field.evaluate("field => field.scrollIntoView({block: 'center'})")
        field.fill(text)
        expect(field).to_have_accessible_description(re.compile(hint))
        expect(page.get_by_text(hint)).to_be_in_viewport()
        field.fill("")


def test_it_opens_on_combinations_and_can_show_every_match(shop, open_page):
    mugs = [f"mug {number}" for number in range(26)]
    send(shop, "gifts", *[(["bag", *mugs[n::10]], 1) for n in range(10)])
    page = open_page(shop, "?key=gifts&min_support=0.1")
    expect(rows(page)).to_have_count(15)
    expect(rows(page).filter(has_not=page.locator("bdi + bdi"))).to_have_count(0)
    expect(page.get_by_role("combobox", name="Show")).to_have_value("frequent")
    page.get_by_label("Search").fill(" MUG ")
    expect(page.locator("#shown")).to_have_text("15 of 82 matching itemsets.")
    page.get_by_role("button", name="Show more itemsets").click()
    expect(rows(page)).to_have_count(82)
    page.get_by_role("button", name="Reset").click()
    expect(rows(page)).to_have_text(["bag"])  # at the job's support there is no combination


def test_a_selection_outlasts_a_refresh_and_a_pause_outlasts_typing(shop, open_page):
    send(shop, "library", (TEA, 6), (MILK, 3), (SOAP, 1))
    page = open_page(shop, "?key=library")
    rows(page).get_by_text("milk").select_text()
    send(shop, "library", (MILK, 10))
    expect(rows(page)).to_have_text(["eggsmilk", "jamtea"])
    assert page.evaluate("String(getSelection())") == "milk"

    page.get_by_role("button", name="Pause").click()
    send(shop, "library", (["oil", "rice"], 30))
    shop.catch_up()
    page.get_by_label("Minimum support").fill("1%")
    expect(rows(page)).to_have_text(["eggsmilk", "jamtea", "soaptowel"])
    expect(page.locator("#slide")).to_have_text("2")
    expect(page.locator("#freshness")).to_contain_text("Paused")
    page.get_by_role("button", name="Pause").click()
    expect(rows(page)).to_have_text(["oilrice"])


def test_markup_stays_text_and_fits_a_phone(shop, open_page):
    send(shop, MARKUP[0], (MARKUP, 10))
    shop.send([b"\xc1", b"\xc1", {"store": "nowhere", "items": {MARKUP[0]: 1}}])
    page = open_page(shop, "?emit=closed&incidents=50", viewport=PHONE)
    expect(incident(page, MARKUP[0]).locator(".title bdi")).to_have_text(MARKUP)
    incident(page, MARKUP[0]).get_by_role("link").click()
    for place in ("#itemsets", "#changes"):
        expect(page.locator(f"{place} bdi")).to_have_text(MARKUP)
    expect(page.get_by_role("heading", name="Messages are being set aside")).to_be_visible()
    expect(page.locator("#set-aside li", has_text="undecodable")).to_contain_text("2 messages")
    expect(page.locator("body script, main img")).to_have_count(0)
    assert page.title().endswith(f"{shop.name} · streamjobs")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_trend_opens_the_sets_history_which_follows_the_stream_and_goes_back(shop, open_page):
    for _ in range(120):  # apart, so that the slides have times of their own
        send(shop, "past", (MILK, 10))
    send(shop, "past", (TEA, 10))
    page = open_page(shop, "?key=past")
    card, bars = page.locator("#history-card"), page.locator("#history-chart rect")
    expect(card).to_be_hidden()
    page.get_by_role("link", name="History of jam, tea").click()
    expect(bars).to_have_count(120)
    expect(bars.last).to_have_text(re.compile(": 50.0%, in 10 of 30$"))
    expect(bars.first).to_have_text(re.compile("not in the result$"))

    send(shop, "past", (TEA, 10))
    expect(bars.last).to_have_text(re.compile(": 83.3%, in 20 of 30$"))
    page.get_by_role("button", name="Earlier").click()
    expect(bars).to_have_count(2)
    page.reload()
    expect(bars).to_have_count(2)
    page.get_by_role("button", name="Latest").click()
    expect(bars).to_have_count(120)

    page.get_by_label("Key").fill("never")
    expect(page.locator("#history-problem")).to_contain_text("no slide of the key 'never'")
    expect(bars).to_have_count(0)
    page.get_by_role("button", name="Close").click()
    expect(card).to_be_hidden()

    send(shop, "past markup", (MARKUP[:2], 10))
    page.get_by_label("Key").fill("past markup")
    page.get_by_role("link", name=f"History of {MARKUP[0]}").click()
    expect(page.locator("#history-items bdi")).to_have_text(MARKUP[:2])
    expect(bars).to_have_count(1)


def test_a_token_guards_the_page_and_the_api_but_not_the_probes(shop):
    worker = shop.workers[0]
    guarded = ["/", "/static/page.js", "/api/job", "/api/latest", "/api/query", "/api/window"]
    guarded += ["/api/status", "/api/alerts", "/api/courses"]
    assert {worker.get(path)[0] for path in guarded} == {401}
    assert {worker.get(path)[0] for path in ("/metrics", "/healthz", "/readyz")} == {200}


def test_a_frozen_worker_is_noticed_and_its_silence_earns_no_rest(shop, open_page):
    send(shop, "pole", (TEA, 10))
    page = open_page(shop, "?key=pole")
    expect(rows(page)).to_have_text(["jamtea"])
    # A long rest now never ends, so a page that took one would not recover.
    page.evaluate("""() => {
        const set = setTimeout;
        window.setTimeout = (act, ms) => set(act, ms > 5000 ? 1e9 : ms);
    }""")
    os.kill(shop.workers[0].pid, signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text(re.compile(f"not answer.*{CLOCK}"))
        expect(page.locator("#freshness")).to_have_text("Stale")
        expect(page.locator("#alerts-card")).to_be_visible()
    finally:
        os.kill(shop.workers[0].pid, signal.SIGCONT)
    send(shop, "pole", (MILK, 10))
    expect(rows(page)).to_have_text(["eggsmilk", "jamtea"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_page_and_the_command_work_through_a_tls_proxy(shop, open_page, tmp_path):
    send(shop, "remote", (TEA, 10))
    with tls_proxy(tmp_path, shop.workers[0].port) as proxy:
        page = open_page(shop, "?key=remote", proxy.address, ignore_https_errors=True)
        expect(rows(page)).to_have_text(["jamtea"])
        trust = {"STREAMJOBS_HTTP__TOKEN": TOKEN, "SSL_CERT_FILE": str(proxy.certificate)}
        command = ["query", page.url, "--output", "jsonl"]
        assert json.loads(invoke(*command, env=trust).stdout)["key"] == "remote"
        assert "certificate verify failed" in invoke(*command).stderr

        proxy.is_cut_off = True
        expect(page.get_by_role("alert")).to_contain_text("does not answer (status 502)")
        assert invoke(*command, env=trust).stderr.endswith("502: Bad Gateway\n")
        proxy.is_cut_off = False
        expect(page.get_by_role("alert")).to_be_hidden()
        page.close()


def test_the_table_shows_values_and_ranks_by_them_on_request(new_job, open_page):
    job = new_job(input={"value": "worth"}, window={"weights": [1]})
    worker = job.start()
    job.send([{"items": ["bread", "milk"], "worth": [1.2, 0.95]}] * 7)
    job.send([{"items": ["cheese", "wine"], "worth": [7.5, 400]}] * 3)
    job.catch_up()
    answer = worker.get_json("/api/query?rank_by=value&top_k=1")
    best = {"items": ["cheese", "wine"], "count": 3, "support": 3, "value": 1222.5}
    assert answer["itemsets"] == [best]

    page = open_page(job)
    values = page.locator("#itemsets td:last-child")
    expect(values).to_have_text(["15.05", "1,222.50"])
    expect(page.get_by_role("columnheader", name="Value")).to_be_visible()
    page.get_by_label("Rank by").select_option("value")
    expect(values).to_have_text(["1,222.50", "15.05"])
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_broker_outage_is_shown_and_outlasted(new_cluster, open_page, tmp_path):
    with new_cluster() as cluster, Job(tmp_path, cluster.bootstrap, "outage") as job:
        job.configure(mining={"emit": ["closed", "alerts"]}, alerts={"rises": False})
        create_topics(job.admin, {job.input: {}}, 1)
        eventually(job.start(prepare=hurry).is_ready)
        page = open_page(job)
        expect(page.locator("#window-problem")).to_have_text("The job has no slide yet.")
        send(job, None, (TEA, 10))
        publish(job, "alerts", [alert_of(None, ["before"])])
        expect(rows(page)).to_have_text(["jamtea"])
        expect(page.locator(".title bdi")).to_have_text(["before"])

        cluster.kill()
        expect(page.get_by_role("alert")).to_contain_text("Kafka does not answer")
        expect(page.locator("#freshness")).to_have_text("Stale")
        expect(page.locator(".title bdi")).to_have_text(["before"])
        cluster.start()
        cluster.wait_until_up()
        send(job, None, (MILK, 10))
        publish(job, "alerts", [alert_of(None, ["before"], "resolved"), alert_of(None, ["after"])])
        job.catch_up()
        expect(rows(page)).to_have_text(["eggsmilk", "jamtea"])
        expect(page.locator(".title bdi")).to_have_text(["after"])
        expect(page.locator("#changes .added")).to_have_text(["eggsmilk10"])
        expect(page.locator("#freshness")).to_contain_text("Live")
