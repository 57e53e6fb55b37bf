"""Conditions on a field, such as `quantity > 0` or `invoice not starts with C`."""

import csv
import operator
import re
from collections.abc import Callable
from typing import Any

from streamjobs.errors import SettingsError
from streamjobs.inputs.fields.values import (
    BASE64_DECIMAL,
    THOUSANDS,
    Unusable,
    as_list,
    as_number,
    as_text,
    is_number,
)

Test = Callable[[Any], bool]

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "starts with": str.startswith,
    "ends with": str.endswith,
    "contains": operator.contains,
}
CONDITION = re.compile(
    r"""(?P<field>(?:"[^"]*"|[^<>=!"])+?)
        (?: \s*(?P<sign>[<>!=]=|[<>=])\s*
          | \s+(?P<not>not\s+)?(?P<word>in|starts\ with|ends\ with|contains)\s+ )
        (?P<operand>[^\s<>=!].*)""",
    re.VERBOSE,
)
CODE = re.compile(r"\+|0\d")  # 007 and +33 are codes, and equal to no number


class Condition:
    """On a list, a test holds if any element passes, and its negation if none does."""

    def __init__(self, text: str, decimal_comma: bool = False) -> None:
        if not (match := CONDITION.fullmatch(text.strip())):
            raise SettingsError(
                f"input.filter: {text!r} is not FIELD TEST VALUE, where TEST is one of "
                f"= != {' '.join(ORDERINGS)}, or [not] in, {', '.join(TEXT_TESTS)}"
            )
        self.field: str = match["field"]
        self._decimal_comma = decimal_comma
        self._negated = bool(match["not"]) or match["sign"] == "!="
        self._test = self._test_for(match["sign"] or match["word"], match["operand"])

    def holds(self, value: Any) -> bool:
        return any(map(self._test, as_list(value))) != self._negated

    def _test_for(self, verb: str, operand: str) -> Test:
        if compare := ORDERINGS.get(verb):
            if not is_number(operand):
                raise SettingsError(f"input.filter: {verb} takes a number, not {operand!r}")
            limit = as_number(operand)
            return lambda value: value is not None and compare(self._number(value), limit)
        if verb == "in":
            if operand[0] in "[(":
                raise SettingsError(f"input.filter: write `in a, b`, not `in {operand}`")
            choices = next(csv.reader([operand], quotechar=_quote(operand), skipinitialspace=True))
            return self._one_of([choice.strip() for choice in choices], operand)
        literal = _unquoted(operand)
        if matches := TEXT_TESTS.get(verb):
            return lambda value: matches(_text_or_blank(value), literal)
        return self._one_of([literal], operand)

    def _one_of(self, choices: list[str], operand: str) -> Test:
        """Equal as text, or as numbers unless the operand is quoted: 5 is also 5.0."""
        texts = set(choices)
        numbers = {
            as_number(choice)
            for choice in choices
            if is_number(choice) and not CODE.match(choice) and _quote(operand) not in operand
        }

        def test(value: Any) -> bool:
            if numbers and type(value) is dict:
                return self._number(value) in numbers
            if (text := _text_or_blank(value)) in texts:
                return True
            try:
                return bool(numbers) and not CODE.match(text) and self._number(value) in numbers
            except Unusable:
                if _hides_one_of(text, numbers):
                    raise  # it would differ from every number, in silence
                return False

        return test

    def _number(self, value: Any) -> int | float:
        return as_number(value, self._decimal_comma)


def _hides_one_of(text: str, numbers: set[int | float]) -> bool:
    """Whether it may be one of them, in base64 or with the other decimal mark."""
    if is_number(pointed := text.replace(",", ".")) and not THOUSANDS.fullmatch(text):
        return float(pointed) in numbers
    return text.endswith("=") and bool(BASE64_DECIMAL.fullmatch(text))


def _text_or_blank(value: Any) -> str:
    return "" if value is None else as_text(value)


def _quote(operand: str) -> str:
    return "'" if re.search(r"(^|,)\s*'", operand) else '"'


def _unquoted(operand: str) -> str:
    quote = _quote(operand)
    if re.fullmatch(f"{quote}[^{quote}]*{quote}", operand):
        return operand[1:-1]
    if re.search(r"\s(and|or)\s", operand, re.IGNORECASE):
        raise SettingsError(
            f"input.filter: give each condition on its own, or put the value {operand!r} in quotes"
        )
    return operand
