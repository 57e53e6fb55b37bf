"""What a field's value means as text and as a number, whether a message or a file held it."""

import base64
import math
import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Final, Literal

import msgspec

from streamjobs.errors import InputError

Reason = Literal["undecodable", "too_large", "missing_field", "bad_item", "bad_value", "bad_time"]

ABSENT: Final = msgspec.UNSET  # stands for a field that is not there, as None stands for null
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # or else three decimals
MAX_NUMBER_CHARS = 64
MAX_NAMES_SHOWN = 30
# Kafka Connect writes a decimal to JSON as its digits in binary, without saying where the point is.
BASE64_DECIMAL = re.compile(r"([\w+/]{4}){0,5}([\w+/]{4}|[\w+/]{3}=|[\w+/]{2}==)", re.ASCII)
SWAP_MARKS = str.maketrans(",.", ".,")

_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlevel = 60, 2
brief = _brief.repr


class Unusable(InputError):
    """One record cannot be used. The reason is a label for metrics.

    A decoder may put one in place of a value, so that it counts only if the job reads that field.
    """

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason: Reason = reason


def refusal(value: object, problem: str, reason: Reason = "bad_value") -> Unusable:
    if isinstance(value, Unusable):
        return value
    if value is ABSENT or value is None:
        return Unusable("missing_field", "is missing" if value is ABSENT else "is empty")
    return Unusable(reason, f"is {brief(value)}, {problem}")


def as_text(value: Any) -> str:
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float() if math.isfinite(value):
            return repr(value).removesuffix(".0")
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise refusal(value, "which is not UTF-8 text") from None
        case None | msgspec.UNSET | float() | list() | tuple() | dict() | msgspec.msgpack.Ext():
            raise refusal(value, "not text or a number")
        case Unusable():
            raise value
    return str(msgspec.to_builtins(value))  # a date, decimal or UUID, as JSON would hold it


def as_number(value: Any, decimal_comma: bool = False) -> int | float:
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    text = _scaled_decimal(value) if type(value) is dict else as_text(value)
    plain = text.translate(SWAP_MARKS) if decimal_comma and isinstance(value, str) else text
    if not is_number(plain):
        raise refusal(value, f"not a number such as {_number_advice(text, decimal_comma)}")
    return int(plain) if plain.lstrip("+-").isdigit() else float(plain)


def _scaled_decimal(value: dict[str, Any]) -> str:
    """Debezium's form for a decimal column that has no fixed scale."""
    match value:
        case {"scale": int(scale), "value": str() | bytes() as digits}:
            with suppress(ValueError):
                data = (
                    base64.b64decode(digits, validate=True) if isinstance(digits, str) else digits
                )
                return repr(float(f"{int.from_bytes(data, signed=True)}e{-scale}"))
    raise refusal(value, "not text or a number")


def _number_advice(text: str, decimal_comma: bool) -> str:
    example = "1234,5" if decimal_comma else "1234.5"
    if BASE64_DECIMAL.fullmatch(text):
        return (
            f"{example}; if it is a decimal in base64, set decimal.handling.mode=string in "
            "Debezium, or decimal.format=numeric in Kafka Connect's JSON converter"
        )
    if THOUSANDS.fullmatch(text):
        return (
            f"{example}; take out any thousands marks. Only if its {text[-4]!r} is the decimal "
            f"mark, {'drop' if decimal_comma else 'set'} decimal_comma (--decimal-comma)"
        )
    is_other_mark = "," in text and not decimal_comma
    return example + "; decimal_comma (--decimal-comma) reads 1234,5" * is_other_mark


def is_number(text: str) -> bool:
    return len(text) <= MAX_NUMBER_CHARS and NUMBER.fullmatch(text) is not None


def listed(names: Sequence[str]) -> str:
    more = " and more" if len(names) > MAX_NAMES_SHOWN else ""
    return ", ".join(map(brief, names[:MAX_NAMES_SHOWN])) + more


def folded(name: str) -> str:
    """A field's name without letter case, spaces and underscores."""
    return "".join(name.replace("_", " ").split()).casefold()


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]
