"""The cost of input. `python -m benchmarks.formats [MESSAGES]`

First the decoding of a message in each format, then `mine` on Online Retail as a whole process.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks import datasets, report
from benchmarks.pandas_pyfim import BUDGET
from benchmarks.peer import timed
from streamjobs.config import InputConfig
from streamjobs.inputs.messages.decoder import MessageDecoder
from tests.support import registry as stand_in
from tests.support.inputs import ENCODERS, EXAMPLES, baskets, message

MESSAGES = 50_000
MESSAGES_A_CALL = 5000
RUNS = 3
# At a count of 10, January has more frequent sets than the budget, and both sides cut them.
MINING = [("10", "frequent,closed"), ("10", "closed"), ("40", "frequent,closed")]


def plain(number, basket):
    return {"id": number, "items": basket}


def keyed(number, basket):
    return plain(number, basket) | {"store": f"s{number % 100}", "ts": 1_750_000_000_000 + number}


def nested(_, basket):
    return {"lines": [{"sku": item} for item in basket]}


def cases(registry):
    """(format, shape, encoder, maker of documents, settings)"""
    lines = {"items": "lines[].sku"}
    for format, encode in ENCODERS.items():
        yield format, "a list of items", encode, plain, {}
        yield format, "with key and time", encode, keyed, {"key": "store", "time": "ts"}
        yield format, "`lines[].sku`", encode, nested, lines
    for format in ("avro", "protobuf"):
        encode = registry.orders(format, format, coupons=False)
        yield format, "`lines[].sku`", encode, nested, lines | {"registry": {"url": registry.url}}


def decoding(count):
    rows = datasets.baskets("retail")[:count]
    report.heading(
        f"Decoding {datasets.label('retail')} baskets", "format", "shape", "µs a message"
    )
    with stand_in.started() as registry:
        for format, shape, encode, document, settings in cases(registry):
            messages = [message(encode(document(*numbered))) for numbered in enumerate(rows)]
            decode = MessageDecoder(InputConfig(format=format, **settings)).decode
            assert baskets(decode(messages).events) == list(map(set, rows))
            calls = [messages[at : at + MESSAGES_A_CALL] for at in range(0, count, MESSAGES_A_CALL)]
            seconds = min(timed(list, map(decode, calls))[0] for _ in range(RUNS))
            report.row(format, shape, seconds / len(rows) * 1e6)


def order_lines(folder, count):
    """The real file for a full run. Else its baskets, or their stand-ins, at 70 a day."""
    if datasets.FOLDER and count >= MESSAGES:
        return Path(datasets.FOLDER) / "online_retail.csv.gz"
    with (path := folder / "lines.csv").open("w") as file:
        file.write("invoice,item,timestamp\n")
        for number, basket in enumerate(datasets.baskets("online_retail")[:count]):
            placed = datetime(2025, 1, 1) + timedelta(days=number / 70)
            file.writelines(f"{number},{item},{placed}\n" for item in basket)
    return path


def run(folder, *arguments):
    """The seconds that a Python command takes."""
    with (folder / "output").open("wb") as file:
        return timed(subprocess.run, [sys.executable, "-m", *arguments], stdout=file, check=True)[0]


def printed_sets(folder):
    """A checksum of the sets that the last command printed, by slide and list."""
    sets = defaultdict(int)
    with (folder / "output").open("rb") as file:
        for record in map(json.loads, file):
            for name in ("itemsets", "added", "updated", "removed"):
                for each in record.get(name, ()):
                    values = *each["items"], each["count"], each["support"]
                    sets[record["slide"], name] += hash(values)
    return sets


def whole_process(count):
    title = f"`mine` on {datasets.label('online_retail')}, 30 days at 0.02, as a whole process"
    report.heading(title, "min_count", "emit", "mine, s", "pandas and pyfim, s", "ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = order_lines(folder, count)
        mine = "streamjobs", "mine", path, "--config", EXAMPLES / "online-retail.toml"
        mine += "--max-itemsets", str(BUDGET)  # the script's
        run(folder, *mine)  # fills the caches of kernels and files
        for min_count, emit in MINING:
            flags = "--min-count", min_count, "--emit", emit, "--output", "jsonl"
            ours, found = run(folder, *mine, *flags), printed_sets(folder)
            theirs = run(folder, "benchmarks.pandas_pyfim", path, min_count, emit)
            if found != printed_sets(folder):
                raise SystemExit("the results differ from pyfim's")
            report.row(min_count, emit, ours, theirs, report.ratio(theirs / ours))


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else MESSAGES
    decoding(size)
    whole_process(size)
