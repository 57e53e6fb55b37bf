import asyncio
from concurrent.futures import ThreadPoolExecutor
from random import Random
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from aiohttp import ClientSession

from streamjobs.cli.demo import JOB
from streamjobs.cli.run import start_worker
from streamjobs.config import JobConfig
from streamjobs.kafka.embedded import embedded_broker
from tests.support.broker import free_ports
from tests.support.jobs import eventually
from tests.support.stores import STORES, Stores, sets_of


def test_every_worker_answers_for_every_key_and_the_stream_is_undisturbed(new_job):
    job = new_job(input={"key": "store"}, mining={"emit": ["frequent", "closed", "alerts"]})
    with job.path.open("a") as config:
        config.write('\n[[alerts.watch]]\nitems = ["a"]\nmin_support = 0.01')
    stores = Stores(job)
    workers = [job.start(), job.start()]
    stores.send(slides=4)
    job.catch_up()
    for worker in workers:
        eventually(worker.is_ready)
        eventually(lambda w=worker: w.get_json("/api/job")["keys"] == sorted(STORES))
        for store in STORES:
            settings = "min_support=0.1&weights=1,0.5&exclude=a&exclude=b&emit=closed"
            found = worker.get_json(f"/api/query?key={store}&{settings}")
            assert (found["key"], found["slide"]) == (store, 4)
            assert sets_of(found["itemsets"]) == stores.expected(
                store, "closed", weights=[1, 0.5], min_support=0.1, exclude="ab"
            )
            (course,) = worker.get_json(f"/api/courses?key={store}")["courses"]
            assert (course["items"], course["points"][-1][1]) == (["a"], 4)
            assert worker.get_json(f"/api/latest?key={store}")["changes"]["slide"] == 4
        eventually(lambda w=worker: len(w.get_json("/api/alerts")["firing"] or ()) == len(STORES))
        (alert,) = worker.get_json("/api/latest?key=east")["alerts"]
        assert (alert["key"], alert["state"]) == ("east", "firing")
        counts = worker.get_json("/api/counts?key=east&item=a&item=c")["counts"]
        newest_first = stores.batches["east"][:0:-1]
        assert counts == [sum({"a", "c"} <= set(row) for row in batch) for batch in newest_first]

    stores.send(slides=1)
    job.catch_up()
    for store, slides in job.slides().items():
        assert slides[4]["closed"] == stores.expected(store, "closed")


def test_a_request_that_cannot_be_answered_gets_its_cause(new_job):
    job = new_job(input={"key": "store"})
    worker = job.start()
    Stores(job).send(slides=1)
    job.catch_up()
    for path, status, cause in [
        ("/api/query", 400, "give a key"),
        ("/api/query?key=nowhere", 404, "nowhere"),
        ("/api/query?key=east&min_suport=1", 400, "min_suport"),
        ("/api/query?key=east&min_support=nan", 400, "min_support"),
        ("/api/query?key=east&weights=1,0", 400, "positive"),
        ("/api/query?key=east&tiers=3", 400, "tiers"),
        ("/api/query?key=east&limit=100001", 422, "limit"),
        ("/api/query?key=east&max_itemsets=9999999", 422, "max_itemsets"),
        ("/api/query?key=east&slide=7", 410, "slide 7"),
        ("/api/counts?key=east", 400, "item"),
        ("/api/latest?key=nowhere", 404, "nowhere"),
        ("/api/alerts?limit=all", 400, "limit"),
        ("/api/alerts?limit=501", 422, "limit"),
    ]:
        answered, text = worker.get(path)
        assert (answered, cause in text) == (status, True), text
    address = f"http://127.0.0.1:{worker.port}/"
    with urlopen(address) as page:
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    with pytest.raises(HTTPError, match="403"):
        urlopen(Request(address, headers={"Host": "shop.example"}))


def test_queries_past_the_bound_are_turned_away_while_probes_answer(new_job):
    job = new_job(batch={"size": 300}, mining={"min_support": 1})
    worker = job.start()
    random = Random(1)
    job.send(random.sample(range(30), 18) for _ in range(300))
    job.catch_up()
    with ThreadPoolExecutor(12) as pool:
        costly = "/api/query?min_support=0.05&limit=1"
        requests = [pool.submit(worker.get, costly) for _ in range(12)]
        assert worker.get("/healthz")[0] == 200
        assert {request.result()[0] for request in requests} == {200, 429}
    assert worker.get("/api/query")[0] == 200


def test_the_demo_reports_no_backlog_since_its_broker_forgets_offsets():
    async def status_after_two_rounds(config):
        worker, rounds = await start_worker(config, embedded=True), set()
        async with ClientSession(f"http://127.0.0.1:{config.http.port}") as session:
            while len(rounds - {None}) < 2:
                status = await (await session.get("/api/status")).json()
                rounds.add(status["read_at"])
                await asyncio.sleep(0.1)
        await worker.app.stop()
        return status

    with embedded_broker() as address:
        places = {"kafka": {"bootstrap.servers": address}, "http": {"port": free_ports(1)[0]}}
        status = asyncio.run(status_after_two_rounds(JobConfig.model_validate(JOB | places)))
    assert status["backlog"] is None
