"""`/metrics`, `/healthz` and `/readyz`. They show nothing of the data, so they need no token."""

from collections.abc import Callable

from aiohttp import web
from prometheus_client import disable_created_metrics
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamjobs.agents.worker import Worker
from streamjobs.metrics import REGISTRY


def probes(worker: Worker) -> list[web.RouteDef]:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    return [
        web.get("/metrics", _metrics),
        _probe("/healthz", lambda: None if worker.healthy else "an agent has stalled"),
        _probe("/readyz", lambda: worker.hindrance),
    ]


async def _metrics(_: web.Request) -> web.Response:
    headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
    return web.Response(body=generate_latest(REGISTRY), headers=headers)


def _probe(path: str, failure: Callable[[], str | None]) -> web.RouteDef:
    async def answer(_: web.Request) -> web.Response:
        reason = failure()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    return web.get(path, answer)
