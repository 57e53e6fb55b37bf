"""Which fields of some records hold the items, where the settings do not say."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import permutations
from typing import Any, Literal, NamedTuple

from streamjobs.config import InputConfig, several
from streamjobs.errors import InputError
from streamjobs.inputs.fields.list_text import listed_items
from streamjobs.inputs.fields.times import TimeReader
from streamjobs.inputs.fields.values import Unusable, folded, is_number, listed
from streamjobs.inputs.lookalikes import NULL_WORDS
from streamjobs.mining.store.tidying import tidy

LayoutName = Literal["baskets", "long", "one-hot", "attributes"]
Sample = dict[str, list[Any]]  # by path, a value for each of the first records

SAMPLE_RECORDS = 2000
FEW_VALUES = 20  # a number with more is a measure, not a category
MARKS = dict.fromkeys(("1.0", "true", "t", "yes", "y", "x"), True)
MARKS |= dict.fromkeys(("0.0", "false", "f", "no", "n", "?"), False)
MARKS |= dict.fromkeys(map(str.lower, NULL_WORDS), False)
# Folded names, the likeliest first.
ORDER_NAMES = (
    "(order|invoice|transaction|trans|txn|basket|receipt|bill|cart)(id|no|nr|num|number|key)?",
    "(session|visit|ticket)(id|no|number)?|t?id",
)
ITEM_NAMES = (
    "(item|product|article)s?(name|description)?",
    "skus?|(item|product|article|stock)(id|code|no|number)s?",
    "description",
)
TIME_NAME = r"time|date|created|(^|[._])(ts|at)$"
LIKELY_TIMES_MS = range(10**11, 5 * 10**12)  # from 1973 to 2128
LOCAL_NUMBER = re.compile(r"[-+]?\d+([.,]\d{3})*[.,]\d+")  # such as 2,5 and 1,234.5
TIME = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}([ T].*)?|\d\d?:\d\d(:[\d.]+)?")


class Guess(NamedTuple):
    layout: LayoutName
    fields: dict[str, Any]  # to add to the `[input]` table
    spread: Sequence[str] = ()  # the columns over which the items are spread
    left_out: Sequence[str] = ()


def layout_of(settings: InputConfig) -> LayoutName:
    return "long" if settings.transaction else "attributes" if settings.attributes else "baskets"


def guess_layout(
    sample: Sample, settings: InputConfig, used: Collection[str], layout: LayoutName | None = None
) -> Guess:
    """`used` are the fields that the settings read for another purpose. Raises if it is unclear."""
    taken = set(map(folded, used))
    free = {name: _present(column) for name, column in sample.items() if folded(name) not in taken}
    if layout == "attributes":
        return Guess(layout, {"attributes": [name for name in free if name]})
    if layout != "long":
        if layout != "baskets" and (one_hot := _one_hot(free, settings, layout)):
            return one_hot
        if baskets := _baskets(free, settings, layout):
            return baskets
    items = _named(free, ITEM_NAMES)  # even if it is empty, no other field stands in for it
    filled = {name: column for name, column in free.items() if name and (column or name == items)}
    guess = _long(filled, settings, layout) or _attributes(filled)
    if absent := [name for name in guess.fields.get("attributes", ()) if None in sample[name]]:
        guess.fields["optional"] = [*settings.optional, *absent]
    return guess


def guess_time(sample: Sample, settings: InputConfig) -> list[str]:
    """The field, or the date and the time of day, that give every record a time; if any do."""
    read_ms = TimeReader(settings).read_ms

    def are_times(values: Iterable[Any]) -> bool:
        try:
            return all(read_ms(value) in LIKELY_TIMES_MS for value in values)
        except Unusable:
            return False

    timely = time_fields(sample)
    for day, hour in permutations(timely[:4], 2):
        if ":" not in str(sample[day][0]) and are_times(
            map("{} {}".format, sample[day], sample[hour])
        ):
            return [day, hour]
    named = [name for name in sample if re.search(TIME_NAME, name.lower())]
    return [name for name in timely + named if are_times(sample[name])][:1]


def time_fields(sample: Sample) -> list[str]:
    """Those that look like dates or times of day, in any order of day and month."""
    return [name for name, column in sample.items() if kind_of(column) == "time"]


def sample_of(documents: list[Any]) -> Sample:
    """The leaves of nested records, by their paths."""
    sample: Sample = {}
    for place, document in enumerate(documents):
        for path, value in dict(_leaves(document, "")).items():
            if path not in sample and len(sample) < SAMPLE_RECORDS:  # else its keys are data
                sample[path] = [None] * len(documents)
            if path in sample:
                sample[path][place] = value
    return sample


def names_a_role(name: str) -> bool:
    return any(re.fullmatch(pattern, folded(name)) for pattern in ORDER_NAMES + ITEM_NAMES)


def numbered(names: Collection[str]) -> list[str]:
    """The names that count up from 0 or 1, as `Item 1`, `Item 2` do, if nearly all do; sorted."""
    parts = {name: match for name in names if (match := re.fullmatch(r"(\D*)(\d{1,5})", name))}
    ranked = sorted(parts, key=lambda name: int(parts[name][2]))
    numbers = [int(parts[name][2]) for name in (parts if kind_of(parts) == "number" else ranked)]
    if len({match[1] for match in parts.values()}) != 1 or len(parts) < max(len(names) - 2, 2):
        return []
    counts_up = numbers[0] < 2 and numbers == list(range(numbers[0], numbers[0] + len(parts)))
    return ranked if counts_up else []


def as_mark(value: Any) -> str:
    """As `MARKS` would spell it."""
    text = str(value).lower()
    return repr(float(pointed)) if is_number(pointed := text.replace(",", ".")) else text


def are_marks(values: Collection[Any]) -> bool:
    """With one way to say yes: a column of `x` and `y` is a category."""
    texts = set(map(as_mark, set(map(str, values))))
    return texts <= MARKS.keys() and len({text[0] for text in texts if MARKS[text]}) < 2


def kind_of(values: Collection[Any]) -> Literal["number", "time", "text", "mixed"]:
    """Words for a missing value do not count."""

    def kind(text: str) -> Any:
        is_numeric = is_number(text) or LOCAL_NUMBER.fullmatch(text)
        return "time" if TIME.fullmatch(text) else "number" if is_numeric else "text"

    texts = set(map(str, values))
    kinds = set(map(kind, texts.difference(NULL_WORDS) or texts))
    return kinds.pop() if len(kinds) == 1 else "mixed"


def _one_hot(free: Sample, settings: InputConfig, layout: LayoutName | None) -> Guess | None:
    order = _named(free, ORDER_NAMES)
    others = {
        name: column for name, column in free.items() if name not in (order, "", "Unnamed: 0")
    }
    marks = [name for name, column in others.items() if _mostly_marks(column)]
    rest = [name for name in others if name not in marks and not _identifies(others[name])]
    amounts = [name for name in rest if kind_of(others[name]) == "number"]
    if not layout:
        cells = [str(value) for name in marks + amounts for value in others[name]]
        if (
            len(rest) > len(amounts) + (len(marks) + 1) // 4
            or len(marks + amounts) < 2
            or not cells
        ):
            return None
        if amounts and 2 * (cells.count("0") + cells.count("0.0")) >= len(cells):
            raise InputError(
                "its columns hold mostly zeros, but more than 0 and 1. Give --layout one-hot if "
                "a number above 0 means that the column's item is there, or --layout attributes"
            )
        if amounts or len(marks) < 2:
            return None
    if not (spread := [name for name in others if name in marks + amounts]):
        raise InputError(f"none of its columns is one-hot: {listed(list(free))}")
    has_lines = order and not settings.transaction and _repeats(free[order])
    fields = {"transaction": order} if has_lines else {}
    return Guess("one-hot", fields, spread, [name for name in others if name not in spread])


def _mostly_marks(column: list[Any]) -> bool:
    """A few other words are faults in a one-hot column, which must not pass for a category."""
    counts = Counter(map(str, column))
    words = {text for text in counts if as_mark(text) not in MARKS and kind_of([text]) == "text"}
    are_few = 5 * sum(map(counts.__getitem__, words)) <= len(column)
    has_marks = bool({*counts}.difference(words, NULL_WORDS))
    return are_marks({*counts} - words if are_few and has_marks else counts)


def _baskets(free: Sample, settings: InputConfig, layout: LayoutName | None) -> Guess | None:
    """With all the items in one field, or one in each of many columns."""
    lists = {name: column for name, column in free.items() if column and _are_lists(column)}
    if lists:
        items = min(lists) if len(lists) == 1 else _named(lists, ITEM_NAMES)
        if not items:
            raise InputError(f"several fields are lists: {listed(list(lists))}; give --items")
        return Guess("baskets", {"items": items})
    cells = numbered(free)
    if cells and (layout or _share_values([free[name] for name in cells])):
        return Guess("baskets", {}, cells, [name for name in free if name and name not in cells])
    items, order = _named(free, ITEM_NAMES), _named(free, ORDER_NAMES)
    if items and not settings.transaction and not (order and _repeats(free[order])):
        texts = list(map(str, free[items]))
        separator = max(",;|", key=lambda mark: sum(mark in text for text in texts))
        if settings.item_separator or 3 * sum(separator in text for text in texts) > len(texts):
            fields = {"items": items, "item_separator": settings.item_separator or separator}
            return Guess("baskets", fields)
    return Guess(layout, {}, [name for name in free if name and name != order]) if layout else None


def _long(free: Sample, settings: InputConfig, layout: LayoutName | None) -> Guess | None:
    names = list(free)
    items = settings.items if settings.items != "items" else None
    items = items or _named(free, ITEM_NAMES)
    order = settings.transaction or _named(free, ORDER_NAMES)
    if isinstance(order, str) and order in free and not (items or layout or _repeats(free[order])):
        order = None  # it is the id of an event
    rest = [name for name in names if name not in (items, *several(order))]
    if (layout or order) and len(rest) == (not order) + (not items):
        order, items = order or rest[0], items or rest[-1]
    if order and items:
        return Guess("long", {"transaction": order, "items": items})
    if layout or order or items or len(names) == 2:
        raise InputError(
            f"its columns are {listed(names)}. If a row is one line of an order, name the columns "
            "with --transaction and --items; if it is an event, give --layout attributes"
        )
    return None


def _attributes(free: Sample) -> Guess:
    chosen = [name for name, column in free.items() if _is_category(column)]
    if len(chosen) < 2:
        raise InputError(
            f"it is not clear which of its fields hold the items: {listed(list(free))}. "
            "Give --items, with --transaction for order lines, or --attributes"
        )
    return Guess("attributes", {"attributes": chosen}, [], [n for n in free if n not in chosen])


def _is_category(values: list[Any]) -> bool:
    kind, different = kind_of(values), len(set(map(str, values)))
    most = FEW_VALUES if kind == "number" else max(FEW_VALUES, len(values) // 2)
    return 0 < different <= most and kind != "time" and not _identifies(values)


def _identifies(values: list[Any]) -> bool:
    return len(values) > 3 and not _repeats(values)


def _repeats(values: list[Any]) -> bool:
    return len(set(map(str, values))) < len(values)


def _share_values(columns: list[list[Any]]) -> bool:
    """As the places of a basket do, which also get emptier from left to right."""
    if len(columns[-1]) < len(columns[0]):
        return sorted(columns, key=len, reverse=True) == columns
    rows = list(zip(*columns, strict=False))
    return not any(_repeats(list(row)) for row in rows) and bool({*columns[0]} & {*columns[1]})


def _are_lists(values: list[Any]) -> bool:
    return all(
        type(value) is list or (isinstance(value, str) and listed_items(value) is not None)
        for value in values
    )


def _named(names: Collection[str], patterns: tuple[str, ...]) -> str | None:
    """A path goes by its last step."""
    for pattern in patterns:
        for name in names:
            if re.fullmatch(pattern, folded(name.rpartition(".")[2])):
                return name
    return None


def _present(values: list[Any]) -> list[Any]:
    return [value for value in map(tidy, values) if value is not None]


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if type(value) is dict:
        for name, inner in value.items():
            step = f'"{name}"' if "." in str(name) else name
            yield from _leaves(inner, f"{path}.{step}" if path else str(step))
    elif type(value) is list and any(type(element) is dict for element in value):
        for inner_path, column in sample_of([e for e in value if type(e) is dict]).items():
            yield f"{path}[].{inner_path}", column
    elif path or type(value) is list:
        yield path or "items", value
