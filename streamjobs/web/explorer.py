"""The live page and the query API. They only read, and never hold up the stream for long."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from heapq import nlargest
from io import BytesIO
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from streamjobs.agents.worker import Worker
from streamjobs.errors import LimitError, StreamjobsError
from streamjobs.formats.results import Changes, Key
from streamjobs.kafka.clients import BrokerError
from streamjobs.mining.miner import Miner
from streamjobs.mining.options import MAX_INT64
from streamjobs.queries import Query, answer, batch_counts, no_window, window_key
from streamjobs.web import guard
from streamjobs.web.latest import Latest

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
Computed = TypeVar("Computed")

STATIC = Path(__file__).with_name("static")
MAX_QUERIES = 4  # one is computed while the others wait; each holds a copy of a window
DEFAULT_LIMIT, MAX_LIMIT = 100, 100_000
KEYS_LISTED = 1000
WEIGHTS_LISTED = 20
CHANGES_LISTED = 10
STATUSES = {LimitError: 422, BrokerError: 503}  # of errors; the rest are 400


class Explorer:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._config = worker, worker.config
        self._latest = Latest(worker.config)
        self._places = asyncio.Semaphore(MAX_QUERIES)
        self._thread = ThreadPoolExecutor(1, "query")

    def add_to(self, http: web.Application) -> None:
        handlers: dict[str, Handler] = {
            "/": partial(_send, STATIC / "index.html"),
            **{f"/static/{file.name}": partial(_send, file) for file in STATIC.iterdir()},
            "/api/job": self._job,
            "/api/latest": self._latest_output,
            "/api/query": self._query,
            "/api/counts": self._counts,
            "/api/window": self._saved_window,
        }
        for path, handler in handlers.items():
            http.router.add_get(path, partial(self._serve, handler))
        http.on_cleanup.append(lambda _: asyncio.to_thread(self._latest.stop))

    async def _serve(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        response: web.StreamResponse
        try:
            guard.admit(request, self._config.http)
            response = await handler(request)
        except StreamjobsError as error:
            response = web.Response(text=str(error), status=STATUSES.get(type(error), 400))
        except web.HTTPException as refusal:
            refusal.headers.update(guard.HEADERS)
            raise
        response.headers.update(guard.HEADERS)
        return response

    async def _job(self, _: web.Request) -> web.Response:
        config, schedule = self._config, self._config.window.schedule
        self._latest.follow()
        keys = {*self._worker.keys(), *self._latest.keys()}
        weights = schedule.weights[:WEIGHTS_LISTED].tolist()
        return _json(
            name=config.name,
            keyed=config.input.key is not None,
            keys=sorted(key for key in keys if key is not None)[:KEYS_LISTED],
            min_support=float(config.mining.min_support),
            min_length=config.mining.min_length,
            weights=[float(weight * schedule.unit) for weight in weights],
        )

    async def _latest_output(self, request: web.Request) -> web.Response:
        key = self._key(request)
        self._latest.follow()
        if not self._latest.caught_up:
            return _json(changes=None, alerts=None)
        async with self._place():
            changes = await self._compute(lambda: _summary(self._latest.changes(key)))
        emits_alerts = "alerts" in self._config.mining.emit
        return _json(changes=changes, alerts=self._latest.alerts(key) if emits_alerts else None)

    async def _query(self, request: web.Request) -> web.Response:
        query = Query.of({"limit": DEFAULT_LIMIT} | _fields(request))
        if (query.limit or 0) > MAX_LIMIT:
            raise LimitError(f"limit is at most {MAX_LIMIT:,}; for more, query a saved window")
        if (query.max_itemsets or 0) > (most := self._config.mining.budget(MAX_INT64)):
            raise LimitError(f"max_itemsets is at most {most:,}")
        stamp, found = await self._on_window(request, lambda miner: answer(miner, query))
        return _json(**stamp, **msgspec.to_builtins(found))

    async def _counts(self, request: web.Request) -> web.Response:
        items = request.query.getall("item", [])
        stamp, counts = await self._on_window(request, lambda miner: batch_counts(miner, items))
        return _json(**stamp, **counts)

    async def _saved_window(self, request: web.Request) -> web.Response:
        file = BytesIO()
        stamp, _ = await self._on_window(request, lambda miner: miner.save(file))
        headers = {
            "Content-Disposition": f'attachment; filename="{self._config.name}.window"',
            "Streamjobs-Slide": str(stamp["slide"]),
        }
        return web.Response(body=file.getvalue(), headers=headers)

    async def _on_window(
        self, request: web.Request, compute: Callable[[Miner], Computed]
    ) -> tuple[dict[str, Any], Computed]:
        key = self._key(request)
        async with self._place():
            window = await self._worker.window(key)
            if window is None:
                raise web.HTTPNotFound(text=no_window(key))
            computed = await self._compute(partial(compute, window.miner))
        return {"key": key, "slide": window.slide}, computed

    def _place(self) -> asyncio.Semaphore:
        if self._places.locked():
            raise web.HTTPTooManyRequests(
                text=f"{MAX_QUERIES} queries are under way; try again", headers={"Retry-After": "1"}
            )
        return self._places

    async def _compute(self, work: Callable[[], Computed]) -> Computed:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _key(self, request: web.Request) -> Key:
        return window_key(self._config, request.query.get("key"))


def _fields(request: web.Request) -> dict[str, Any]:
    """Items may hold commas, so a list of them repeats its parameter. Numbers are joined."""
    given = request.query
    fields: dict[str, Any] = {name: given[name] for name in given.keys() - {"key"}}
    fields |= {name: given.getall(name) for name in fields.keys() & {"require", "exclude"}}
    if "weights" in fields:
        fields["weights"] = given["weights"].replace(",", " ").split()
    if "tiers" in fields:
        fields["tiers"] = [tier.split(":") for tier in given["tiers"].split(",")]
    return fields


def _summary(parts: list[Changes]) -> dict[str, Any] | None:
    if not parts:
        return None
    summary: dict[str, Any] = {"slide": parts[0].slide, "totals": {}}
    for kind in ("added", "updated", "removed"):
        itemsets = list(chain.from_iterable(getattr(part, kind) for part in parts))
        summary["totals"][kind] = len(itemsets)
        summary[kind] = nlargest(CHANGES_LISTED, itemsets, key=attrgetter("support"))
    return summary


def _json(**fields: Any) -> web.Response:
    return web.Response(body=msgspec.json.encode(fields), content_type="application/json")


async def _send(file: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(file)
