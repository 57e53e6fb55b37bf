"""What to mine: the window's weights by age, and the criteria that an itemset must meet.

These classes are at once `Miner`'s options and the `[window]` and `[mining]` tables of a job.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import count, islice, takewhile
from math import ceil, floor, gcd, inf, nextafter
from numbers import Integral
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from streamjobs.errors import SettingsError

Number = float | Decimal
Output = Literal["frequent", "closed", "rules", "alerts"]
RankBy = Literal["support", "value"]

SHARES = ("min_support", "min_confidence")
WEIGHT_SCALE = 10**9
MAX_BATCHES = 10_000_000
MAX_INT64 = 2**63 - 1
LANDMARK_BATCHES_APART = 10
ITEMSETS_A_TRANSACTION, FEWEST_ITEMSETS, MOST_ITEMSETS = 100, 1000, 1_000_000


class Schedule(NamedTuple):
    """Weights by age, newest first, as the smallest integers in the same proportions."""

    weights: NDArray[np.int64]
    unit: Fraction  # what an integer weight of 1 stands for
    lightest: int
    heaviest: int
    uniform: bool

    def by_age(self, batches: int) -> NDArray[np.int64]:
        """The batches past the schedule, which a landmark window has, take its last weight."""
        beyond = batches - len(self.weights)
        return np.pad(self.weights, (0, beyond), "edge") if beyond > 0 else self.weights[:batches]


@dataclass(frozen=True)
class WindowModel:
    """Which batches count, and how much. Every model is a schedule of weights by age.

    Give one of `weights`, `batches`, `decay`, `half_life` and `tiers`. `landmark` keeps the
    batches that are older than the schedule, as one block with its last weight.
    """

    weights: Sequence[Number] | None = None
    batches: int | None = None
    decay: Number | None = None
    half_life: Number | None = None  # in batches
    cutoff: Number = 0.01  # a damped window ends before its weight falls below this
    tiers: Sequence[tuple[int, Number]] | None = None  # (batches, weight), newest first
    landmark: bool = False
    reset_every: int | None = None  # batches after which a landmark window starts over
    max_memory_mb: int = 1024  # for a landmark window's transactions and item names

    def __post_init__(self) -> None:
        models = ("weights", "batches", "decay", "half_life", "tiers")
        given = [name for name in models if getattr(self, name) is not None]
        if len(given) > 1:
            raise SettingsError(f"{' and '.join(given)} each define the window; give one of them")
        if not given and not self.landmark:
            raise SettingsError(f"the window needs one of {', '.join(models)} or landmark")
        if self.reset_every is not None and not self.landmark:
            raise SettingsError("reset_every needs landmark")
        _require_counts(self, "batches", "reset_every", "max_memory_mb")
        _ = self.schedule  # refuse bad weights now, not at the first slide

    @cached_property
    def schedule(self) -> Schedule:
        """The weights, as integers."""
        tiers = self._tiers()
        if not 0 < sum(span for span, _ in tiers) <= MAX_BATCHES:
            raise SettingsError(f"a window has from 1 to {MAX_BATCHES:,} batches")
        scaled = [_scaled(weight) for _, weight in tiers]
        common = gcd(*scaled)
        weights = np.array([weight // common for weight in scaled], np.int64)
        return Schedule(
            np.repeat(weights, [span for span, _ in tiers]),
            Fraction(common, WEIGHT_SCALE),
            int(weights.min()),
            int(weights.max()),
            uniform=len(set(scaled)) == 1,
        )

    def _tiers(self) -> Sequence[tuple[int, Number]]:
        if self.weights is not None:
            return [(1, weight) for weight in self.weights]
        if self.tiers is not None:
            if not all(isinstance(span, Integral) and span > 0 for span, _ in self.tiers):
                raise SettingsError("each of tiers is (batches, weight), with batches at least 1")
            return self.tiers
        if self.decay is not None or self.half_life is not None:
            return [(1, weight) for weight in self._damped_weights()]
        return [(self.batches or LANDMARK_BATCHES_APART, 1)]

    def _damped_weights(self) -> list[Decimal]:
        """Decimal arithmetic gives every machine the same weights; `float` powers would not."""
        cutoff = _decimal(self.cutoff, "cutoff")
        if not 0 <= cutoff <= 1:
            raise SettingsError(f"cutoff must be from 0 to 1, not {self.cutoff}")
        if self.half_life is None:
            decay = _decimal(self.decay, "decay")
        elif (half_life := _decimal(self.half_life, "half_life")) > 0:
            decay = Decimal("0.5") ** (1 / half_life)
        else:
            raise SettingsError(f"half_life must be positive, not {self.half_life}")
        if not 0 < decay < 1:
            raise SettingsError(f"decay must be between 0 and 1, not {decay}")
        least = max(cutoff, Decimal(1) / WEIGHT_SCALE)
        if decay**MAX_BATCHES >= least:
            raise SettingsError(f"this decay keeps over {MAX_BATCHES:,} batches; raise cutoff")
        weights = (round(decay**age, 9) for age in count())
        return list(islice(takewhile(least.__le__, weights), MAX_BATCHES))


@dataclass(frozen=True)
class Criteria:
    """Which itemsets are reported, and in which outputs."""

    min_support: Number
    min_count: int = 1
    emit: Sequence[Output] = ("frequent", "closed")
    max_itemsets: int | None = MOST_ITEMSETS  # None follows the window: see `budget`
    top_k: int | None = None
    min_length: int = 1
    max_length: int | None = None
    exclude: Sequence[str | int] = ()  # mined as if no transaction had them
    require: Sequence[str | int] = ()  # an itemset has at least one of these
    maximal: bool = False  # narrows the closed sets to those with no frequent superset
    min_confidence: Number = 0.5  # this and the rest are for rules
    min_lift: Number = 0.0
    consequents: Sequence[str | int] = ()  # a rule leads only to these
    rules_per_antecedent: int | None = None
    max_consequent_length: int = 1
    rank_by: RankBy = "support"  # what `top_k` keeps the highest of

    def __post_init__(self) -> None:
        for name in SHARES:
            object.__setattr__(self, name, read_share(getattr(self, name)))
        if not 0 <= self.min_ratio <= 1:
            raise SettingsError(
                f"min_support is a share from 0 to 1, not {self.min_support}; "
                "min_count takes a number of transactions"
            )
        _require_counts(self, "min_count", "max_itemsets", "top_k", "min_length", "max_length")
        _require_counts(self, "rules_per_antecedent", "max_consequent_length")
        if not 0 <= self.least_confidence <= 1:
            raise SettingsError(f"min_confidence is a share from 0 to 1, not {self.min_confidence}")
        if not 0 <= self.least_lift <= MAX_INT64:
            raise SettingsError(f"min_lift must be from 0 to 2^63, not {self.min_lift}")
        if self.max_length is not None and self.max_length < self.min_length:
            raise SettingsError("max_length is below min_length")
        for name in ("emit", "exclude", "require", "consequents"):
            if isinstance(value := getattr(self, name), str):
                raise SettingsError(f"{name} takes a list, such as [{value!r}]")
        if not self.emit or not set(self.emit) <= set(get_args(Output)):
            raise SettingsError(f"emit takes some of {get_args(Output)}, not {tuple(self.emit)}")
        if self.rank_by not in get_args(RankBy):
            raise SettingsError(f"rank_by is one of {get_args(RankBy)}, not {self.rank_by!r}")
        if both := set(map(str, self.exclude)) & set(map(str, self.require)):
            raise SettingsError(f"{min(both)!r} is in both exclude and require")

    def budget(self, transactions: int) -> int:
        """The most itemsets that an output may have, for a window of so many transactions."""
        if self.max_itemsets is not None:
            return int(self.max_itemsets)
        return min(max(ITEMSETS_A_TRANSACTION * transactions, FEWEST_ITEMSETS), MOST_ITEMSETS)

    @cached_property
    def min_ratio(self) -> Fraction:
        """`min_support`, exactly."""
        return _fraction(self.min_support, "min_support")

    @cached_property
    def least_confidence(self) -> Fraction:
        """`min_confidence`, exactly."""
        return _fraction(self.min_confidence, "min_confidence")

    @cached_property
    def least_lift(self) -> Fraction:
        """`min_lift`, exactly."""
        return _fraction(self.min_lift, "min_lift")

    @property
    def by_support(self) -> "Criteria":
        """What a search can apply. A `top_k` by value is taken from all that it finds."""
        return self._without_top_k if self.rank_by == "value" else self

    @cached_property
    def _without_top_k(self) -> "Criteria":
        return replace(self, top_k=None)

    @cached_property
    def mined(self) -> tuple[str, ...]:
        """The kinds of itemset that the outputs are made from."""
        needed = {"frequent" if output == "rules" else output for output in self.emit}
        return tuple(kind for kind in ("frequent", "closed") if kind in needed)


def with_default_support(options: Mapping[str, Any]) -> dict[str, Any]:
    """`top_k` or `min_count` is threshold enough."""
    has_another = any(options.get(name) is not None for name in ("top_k", "min_count"))
    return {"min_support": 0.0, **options} if has_another else dict(options)


def read_share(value: object) -> object:
    """A fraction, or a text such as `5%`, `1/20` or `0,05`, as a float. Others stay as they are."""
    if isinstance(value, Fraction):
        return float(value)
    if isinstance(value, str) and not set(value).isdisjoint("%/,"):
        number, is_percent, rest = value.replace(",", ".").partition("%")
        dividend, is_fraction, divisor = number.partition("/")
        with suppress(ArithmeticError):
            share = Decimal(dividend) / Decimal(divisor if is_fraction else 1)
            if share.is_finite() and not rest.strip():
                return float(share / 100 if is_percent else share)
    return value


def simplest_fraction(number: float) -> Fraction:
    """Of all that round to this float, the one with the least denominator: 0.28 is 7/25."""
    if number.is_integer():
        return Fraction(number)
    low, high = ((Fraction(number) + Fraction(nextafter(number, side))) / 2 for side in (-inf, inf))
    # The ends have the same continued fraction up to the first term that fits between them.
    terms = []
    while (whole := floor(low)) + 1 >= high and low != whole:
        terms.append(whole)
        low, high = 1 / (high - whole), 1 / (low - whole)
    simplest = Fraction(ceil(low))
    for term in reversed(terms):
        simplest = term + 1 / simplest
    return simplest


def _fraction(value: object, name: str) -> Fraction:
    number = _decimal(value, name)
    return simplest_fraction(float(value)) if isinstance(value, float) else Fraction(number)


def _decimal(value: object, name: str) -> Decimal:
    """The decimal that a number prints as: 0.1 is one tenth."""
    try:
        if (number := Decimal(str(value))).is_finite():
            return number
    except ArithmeticError:
        pass
    raise SettingsError(f"{name} must be a number, not {value!r}")


def _scaled(weight: Number) -> int:
    scaled = round(_decimal(weight, "a weight") * WEIGHT_SCALE)
    if scaled <= 0:
        raise SettingsError(f"weights must be positive at 9 decimal places, and {weight} is not")
    if scaled > MAX_INT64:
        raise SettingsError(f"the weight {weight} would overflow 64 bits; scale the weights down")
    return scaled


def _require_counts(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not (isinstance(value, Integral) and 0 < int(value) < 2**62):
            raise SettingsError(f"{name} must be a whole number of at least 1, not {value!r}")


_MODEL_OPTIONS = {field.name for field in fields(WindowModel)}
_CRITERIA_OPTIONS = {field.name for field in fields(Criteria)}


def divide_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the window model, and those of the criteria."""
    if unknown := options.keys() - _MODEL_OPTIONS - _CRITERIA_OPTIONS:
        known = ", ".join(sorted(_MODEL_OPTIONS | _CRITERIA_OPTIONS))
        raise SettingsError(f"unknown option {min(unknown)!r}; the options are {known}")
    model = {name: value for name, value in options.items() if name in _MODEL_OPTIONS}
    return model, {name: value for name, value in options.items() if name not in model}
