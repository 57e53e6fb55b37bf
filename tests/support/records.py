"""Output records written out by the documented format, apart from the job's encoder."""


def record(kind, slide, key=None, part=0, parts=1, **lists):
    window = {"batches": 1, "transactions": 9, "weight": 9.0, "start": None, "end": None}
    return {
        **{"version": 1, "type": kind, "job": "job", "key": key, "slide": slide},
        **{"part": part, "parts": parts, "window": window, "threshold": 1.0, "truncated": False},
        **lists,
    }


def alert(items, state):
    header = {"version": 1, "type": "alert", "job": "job", "key": None, "slide": 1}
    counts = {
        "recent": {"count": 40, "transactions": 1000},
        "baseline": {"count": 9, "transactions": 9000},
    }
    rise = {"kind": "rise", "since": 1, "time": None, "growth": 40.0, "ratio": 0.0049, "folded": 0}
    return header | {"items": items, "state": state} | counts | rise


def closed_topic(slides, key=None, snapshot_every=None):
    """The records for slides given as {items: count}, with one itemset in each part."""
    records, before = [], {}
    for number, after in enumerate(slides, 1):
        records += _parts(
            "closed",
            number,
            key,
            added={items: n for items, n in after.items() if items not in before},
            updated={items: n for items, n in after.items() if before.get(items, n) != n},
            removed={items: n for items, n in before.items() if items not in after},
        )
        if snapshot_every and number % snapshot_every == 0:
            records += _parts("snapshot", number, key, itemsets=after)
        before = after
    return records


def counts_of(view):
    return {items: itemset.count for items, itemset in view.itemsets.items()}


def _parts(kind, slide, key, **lists):
    pieces = [
        {name: [{"items": items, "count": count, "support": float(count)}]}
        for name, counts in lists.items()
        for items, count in counts.items()
    ] or [{}]
    empty = {name: [] for name in lists}
    return [record(kind, slide, key, n, len(pieces), **empty | p) for n, p in enumerate(pieces)]
