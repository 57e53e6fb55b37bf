"""Recommendations and rules of a real job, over HTTP, on the command line and on the page."""

import json
from random import Random

import pytest
from playwright.sync_api import expect

from streamjobs import Miner
from streamjobs.kafka.provisioning import create_topics
from tests.support.commands import invoke
from tests.support.jobs import Job, eventually
from tests.web.shop import MARKUP, send

STORES = ["north", "south", "east", "west", "harbour"]
ODD = ['salt, "coarse"', MARKUP[0]]


@pytest.fixture(scope="module")
def chain(tmp_path_factory, bootstrap, admin, module_job_name):
    """Two workers, a third that was killed midway, and the baskets that each key has had."""
    random = Random(1)
    tables = {"input": {"key": "store", "overall": True}, "window": {"weights": [2] * 5 + [1] * 95}}
    with Job(tmp_path_factory.mktemp("chain"), bootstrap, module_job_name, **tables) as job:
        create_topics(admin, {job.input: {}}, 1)
        job.baskets = [(random.choice(STORES), random.sample("abcdefgh", 3)) for _ in range(280)]
        job.baskets += [("kiosk", ["tea", "gum"])] * 10 + [("deli", ["tea", *ODD])] * 10
        doomed = job.start()
        job.send({"store": store, "items": items} for store, items in job.baskets[:150])
        job.await_commits(job.input, "ingest")
        doomed.kill()
        job.workers[:] = [job.start(), job.start()]
        job.send({"store": store, "items": items} for store, items in job.baskets[150:])
        job.catch_up()
        for worker in job.workers:
            eventually(worker.is_ready)
        yield job


def miner_of(job, key):
    baskets = [items for store, items in job.baskets if key in (None, store)]
    miner = Miner(**job.tables["window"], min_support=0.2)
    miner.resume(baskets[at : at + 10] for at in range(0, len(baskets) - 9, 10))
    return miner


def items_of(answer):
    return [each["item"] for each in answer["suggestions"]]


def test_the_overall_window_has_every_basket_once(chain):
    slides = chain.slides()
    assert slides.keys() == {None, *STORES, "kiosk", "deli"} and len(slides[None]) == 30
    for key, own in slides.items():
        frequent = miner_of(chain, key).query().frequent
        assert own[-1]["frequent"] == {items: tuple(rest) for items, *rest in frequent}


def test_every_worker_suggests_for_every_key_what_a_miner_does(chain):
    for key in [*STORES, None]:
        expected = [each._asdict() for each in miner_of(chain, key).recommend(["a", "c"], 3)]
        for worker in chain.workers:
            answer = worker.get_json("/api/recommend?item=a&item=c&k=3" + f"&key={key}" * bool(key))
            assert (answer["key"], answer["suggestions"]) == (key, expected)


def test_a_key_with_too_few_is_topped_up_from_every_source(chain):
    worker, expected = chain.workers[0], ["gum", *sorted(ODD)]
    answer = worker.get_json("/api/recommend?key=kiosk&item=tea")
    assert items_of(answer)[:3] == expected and answer["from_overall"] == items_of(answer)[1:]
    assert len(answer["suggestions"]) == 5
    unknown = worker.get_json("/api/recommend?key=new&item=gum&k=1")
    assert (unknown["slide"], items_of(unknown)) == (None, ["tea"])
    for source in (str(chain.path), f"http://127.0.0.1:{worker.port}"):
        for key, flags, same in (
            ("kiosk", ["tea"], answer),
            ("new", ["gum", "--limit=1"], unknown),
        ):
            arguments = ["query", source, "--key", key, "--output=jsonl", "--recommend", *flags]
            assert json.loads(invoke(*arguments).stdout) == same


@pytest.mark.parametrize(
    ("parameters", "status", "words"),
    [
        ("k=0", 400, "k: write"),
        ("k=1001", 422, "at most 1,000"),
        ("items=a", 400, "'items' is not"),
    ],
)
def test_a_bad_request_is_refused_by_name(chain, parameters, status, words):
    answer = chain.workers[0].get(f"/api/recommend?{parameters}")
    assert answer[0] == status and words in answer[1]


def test_rules_can_be_asked_of_a_job_that_does_not_emit_them(chain):
    settings = {"min_support": 0.05, "min_confidence": 0.1, "max_consequent_length": 2}
    rules = miner_of(chain, "east").query(emit=["rules"], consequents=["a", "b"], **settings).rules
    asked = "&".join(f"{name}={value}" for name, value in settings.items())
    path = f"/api/query?emit=rules&key=east&consequents=a&consequents=b&sort=lift&limit=9&{asked}"
    answer = chain.workers[1].get_json(path)
    assert answer["total"] == len(rules) > 9
    assert answer["rules"] == json.loads(json.dumps([r._asdict() for r in rules.top(9, "lift")]))
    certain = chain.workers[1].get_json("/api/query?emit=rules&key=kiosk&search=GU")["rules"]
    assert [rule["conviction"] for rule in certain] == [None, None]


def test_the_page_builds_a_cart_and_lists_rules(chain, open_page):
    page = open_page(chain, "?key=kiosk", viewport={"width": 360, "height": 700})
    tiles = page.locator("#suggestions a")
    page.get_by_label("Cart").fill("tea")
    expect(tiles).to_have_count(5)
    expect(page.locator("#suggestions li").nth(1)).to_have_text(
        f"{MARKUP[0]}together in 10 transactions, overall"
    )
    tiles.nth(2).click()
    page.reload()
    expect(page.get_by_label("Cart")).to_have_value('tea, "salt, ""coarse"""')
    expect(tiles.first).to_have_text("gum")
    expect(tiles.filter(has_text="salt")).to_have_count(0)
    page.get_by_role("combobox", name="Show").select_option("rules")
    expect(page.locator("#rules .rule")).to_have_text(["gum→tea", "tea→gum"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_label("Key").fill("")
    expect(page.locator("#transactions")).to_have_text("300")
    page.get_by_label("Cart").fill("nonesuch")
    expect(page.locator("#suggestions-note")).to_contain_text("Nothing in the window")


def test_answers_follow_the_slides_on_every_worker(chain):
    path = "/api/recommend?key=kiosk&item=tea&k=1"
    assert [items_of(worker.get_json(path)) for worker in chain.workers] == [["gum"]] * 2
    send(chain, "kiosk", (["tea", "mints"], 20))
    chain.baskets += [("kiosk", ["tea", "mints"])] * 20
    for worker in chain.workers:
        eventually(lambda worker=worker: worker.get_json(path)["slide"] == 3)
        assert items_of(worker.get_json(path)) == ["mints"]
