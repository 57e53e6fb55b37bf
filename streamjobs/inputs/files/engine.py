"""What DuckDB does for a file. It is slow to load, so this is imported only where it is needed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, BinaryIO

import duckdb
import numpy as np
import pyarrow as pa

from streamjobs.config import OrdersConfig
from streamjobs.errors import InputError
from streamjobs.events import Events
from streamjobs.inputs.files.blocks import joined_rows

SETTINGS: dict[str, Any] = {
    "memory_limit": "256MB",  # beyond which it works in its folder
    "threads": 1,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
READ_AHEAD_BYTES = 1024  # the rows are read in no order
COLUMNS = "place BIGINT, size BIGINT, time BIGINT, key TEXT, id TEXT, count BIGINT"
ORDERS = """
    CREATE TABLE orders AS
    SELECT key, id, max(time) AS last, min(time::HUGEINT * (1::HUGEINT << 48) + place) AS first
    FROM events GROUP BY key, id
"""
SLOW_ORDERS = """
    SELECT count(*) FROM (
        SELECT key, id FROM (
            SELECT key, id, time, lag(time) OVER (PARTITION BY key, id ORDER BY time) AS before
            FROM events
        ) GROUP BY key, id HAVING max(time - before) >= {0} OR max(time) - min(time) >= {1}
    )
"""
EVENTS_BY_TIME = "SELECT place, size, time, key, id, count FROM events ORDER BY time, place"
LINES_BY_ORDER = """
    SELECT place, size, {time} AS at_ms, key, id, count FROM events JOIN orders USING (key, id)
    ORDER BY at_ms, first, place
"""


@contextmanager
def _scratch() -> Iterator[tuple[Any, str]]:
    """A database and its folder."""
    try:
        with (
            TemporaryDirectory() as folder,
            duckdb.connect(config=SETTINGS | {"temp_directory": folder}) as database,
        ):
            yield database.execute("SET enable_progress_bar = false"), folder
    except (duckdb.Error, OSError) as error:
        raise InputError(f"working on it in {gettempdir()} (TMPDIR) failed: {error}") from None


def sniffed_delimiter(sample: list[str]) -> str | None:
    with _scratch() as (database, folder), suppress(duckdb.Error):
        (path := Path(folder, "sample.csv")).write_text("\n".join(sample), "utf-8")
        quoted = str(path).replace("'", "''")  # a parameter would make it import pandas
        sniffing = f"SELECT Delimiter FROM sniff_csv('{quoted}', null_padding = true)"
        return str(database.sql(sniffing).fetchall()[0][0])
    return None


class DiskSort:
    """The counts are of what it was given, once the first result is there.

    The rows wait in a plain file, and only their places are sorted: DuckDB runs out of memory
    when it merges gigabytes of long values.
    """

    events = orders = slow_orders = 0

    def sorted(
        self, pieces: Iterable[Events], whole_orders: bool, limits: OrdersConfig | None, size: int
    ) -> Iterator[Events]:
        """With `whole_orders`, each line has the time of its order's last."""
        with (
            _scratch() as (database, folder),
            Path(folder, "rows").open("w+b", READ_AHEAD_BYTES) as file,
        ):
            database.execute(f"CREATE TABLE events ({COLUMNS})")
            like, query = None, EVENTS_BY_TIME
            for like in filter(None, pieces):
                database.from_arrow(_as_table(like, file.tell())).insert_into("events")
                file.write(bytes(like.rows))
                self.events += len(like)
            if like and like.orders:
                [(self.orders,)] = database.execute(ORDERS).fetchall()
                query = LINES_BY_ORDER.format(time="last" if whole_orders else "time")
                if limits:
                    slow = SLOW_ORDERS.format(limits.gap_ms, limits.max_duration_ms)
                    [(self.slow_orders,)] = database.execute(slow).fetchall()
            for batch in database.sql(query).to_arrow_reader(size):
                yield _as_events(batch, file, like)


def _as_table(events: Events, first_place: int) -> Any:
    offsets, blank = events.rows.offsets, [""] * len(events)
    columns: Any = [offsets[:-1] + (first_place - offsets[0]), np.diff(offsets), events.times]
    columns += [events.keys or blank, events.orders or blank, events.repeats]
    return pa.table(columns, [column.split()[0] for column in COLUMNS.split(",")])


def _as_events(batch: Any, file: BinaryIO, like: Any) -> Events:
    places, sizes, times, keys, orders, counts = batch.columns
    rows = []
    for place, size in zip(np.array(places).tolist(), np.array(sizes).tolist(), strict=True):
        file.seek(place)
        rows.append(file.read(size))
    return Events(
        joined_rows(rows),
        None if like.times_ms is None else np.array(times),
        like.keys and keys.to_pylist(),
        like.orders and orders.to_pylist(),
        None if like.counts is None else np.array(counts),
    )
