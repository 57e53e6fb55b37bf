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
from benchmarks.peer import timed
from streamjobs.config import InputConfig
from streamjobs.formats.messages import MessageDecoder
from tests.support import registry as stand_in
from tests.support.inputs import ENCODERS, EXAMPLES, baskets, message

MESSAGES = 50_000
MESSAGES_A_CALL = 5000
RUNS = 3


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
    """The best time of a Python command, and the sets that it prints, by slide and list."""
    times = []
    for _ in range(RUNS):
        with (output := folder / "output.jsonl").open("wb") as file:
            command = [sys.executable, "-m", *arguments]
            times.append(timed(subprocess.run, command, stdout=file, check=True)[0])
    sets = defaultdict(set)
    for record in map(json.loads, output.read_text().splitlines()):
        for name in ("itemsets", "added", "updated", "removed"):
            for each in record.get(name, ()):
                sets[record["slide"], name].add((*each["items"], each["count"], each["support"]))
    return min(times), sets


def whole_process(count):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path, job = order_lines(folder, count), EXAMPLES / "online-retail.toml"
        ours, found = run(folder, "streamjobs", "mine", path, "--config", job, "--output", "jsonl")
        theirs, expected = run(folder, "benchmarks.pandas_pyfim", path)
    assert found == expected != {}
    report.heading("`mine` as a whole process", "data", "mine, s", "pandas and pyfim, s", "ratio")
    report.row(datasets.label("online_retail"), ours, theirs, report.ratio(theirs / ours, 2))


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else MESSAGES
    decoding(size)
    whole_process(size)
