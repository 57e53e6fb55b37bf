"""Results as Markdown tables, ready for docs/performance.md."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(_text, cells)) + " |", flush=True)


def ratio(value):
    return f"{_text(value)}×"


def _text(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else cell


def in_new_process(function, *args):
    """So that one workload's freed memory does not hide the next one's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def megabytes_added(function, *args):
    """How far a call lifts resident memory, at its peak. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _peak_kilobytes()
    function(*args)
    return (_peak_kilobytes() - before) / 1024


def _peak_kilobytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
