"""Paths to fields, such as `order.lines[].sku`."""

import csv
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from streamjobs.inputs.fields.values import ABSENT, as_list

EACH = None  # the step that `[]` stands for
PathStep = str | None


class FieldPath:
    """Names joined by dots. `[]` goes into each element of a list; quotes keep a dot in a name."""

    def __init__(self, text: str, optional: bool = False) -> None:
        self.text = text
        self.when_absent = None if optional else ABSENT
        steps: list[PathStep] = []
        for part in next(csv.reader(text.splitlines() or ['""'], delimiter=".")) or [""]:
            name = part
            while name.endswith("[]"):
                name = name.removesuffix("[]")
            steps += [name, *[EACH] * ((len(part) - len(name)) // 2)]
        self.head, self.rest = str(steps[0]), steps[1:]
        self.label = ".".join(step for step in steps if step)

    def follow(self, top: Any) -> Any:
        """The value at this path, given the value of its head."""
        return self._follow(top, self.rest)

    def _follow(self, value: Any, steps: Sequence[PathStep]) -> Any:
        for depth, step in enumerate(steps):
            if value is None:
                return None
            if step is not EACH:
                value = value.get(step, ABSENT) if type(value) is dict else ABSENT
            elif type(value) is list:
                return self._gather(value, steps[depth + 1 :])
            else:
                value = ABSENT
        return self.when_absent if value is ABSENT else value

    def _gather(self, elements: list[Any], steps: Sequence[PathStep]) -> Any:
        if not steps:
            return elements
        if len(steps) == 1 and steps[0] is not EACH:
            try:  # the usual case, with no call for each element
                found = list(map(itemgetter(steps[0]), elements))
                if list not in map(type, found):
                    return found
            except (KeyError, TypeError):
                pass
        found = [self._follow(element, steps) for element in elements]
        return ABSENT if ABSENT in found else [value for each in found for value in as_list(each)]

    def put(self, document: dict[str, Any], value: Any) -> None:
        """Store a value so that this path leads to it."""
        _put(document, [self.head, *self.rest], value)


def _put(holder: Any, steps: Sequence[PathStep], value: Any) -> Any:
    if not steps:
        return value
    if steps[0] is EACH:
        return [_put(None, steps[1:], element) for element in as_list(value)]
    holder = holder if type(holder) is dict else {}
    holder[steps[0]] = _put(holder.get(steps[0]), steps[1:], value)
    return holder
