"""A job's settings: a TOML file, overridden by the environment and then by command-line flags."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    HttpUrl,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from streamjobs.errors import SettingsError
from streamjobs.mining.settings import MAX_BATCHES, Criteria, WindowModel

ENV_PREFIX = "STREAMJOBS_"
UNITS_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
SECOND, MINUTE, HOUR, DAY = (UNITS_MS[unit] for unit in "smhd")
WINDOW_MODELS = {"weights", "batches", "decay", "half_life", "tiers"}


def duration_ms(text: object) -> int:
    """`"1.5s"` is 1500. A bare number is refused, since its unit would be a guess."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", str(text)):
        length = Fraction(match[1]) * UNITS_MS.get(match[2], -1)
        if match[2] in UNITS_MS and length.denominator == 1 and length <= 36_500 * DAY:
            return int(length)
    raise ValueError(f"{text!r} is not a duration such as '10s' (units: {', '.join(UNITS_MS)})")


def _secret_text(value: object) -> object:
    """A value as text, or the content of the file that `{ file = "..." }` names."""
    match value:
        case {"file": str(path)}:
            try:
                return Path(path).read_text("utf-8").rstrip("\r\n")
            except OSError as error:
                raise ValueError(f"cannot read {path}: {error.strerror}") from None
        case bool():
            return str(value).lower()
        case int() | float():
            return str(value)
    return value


def _client_properties(table: object) -> object:
    return _properties(table) if isinstance(table, dict) else table


Duration = Annotated[int, BeforeValidator(duration_ms)]
PositiveDuration = Annotated[int, Field(gt=0), BeforeValidator(duration_ms)]
Count = Annotated[int, Field(gt=0, lt=2**31)]
Secret = Annotated[SecretStr, BeforeValidator(_secret_text)]


class Table(BaseModel):
    """A table of the file. The field `grace_ms` is written `grace = "5s"`."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        alias_generator=lambda name: name.removesuffix("_ms"),
    )


class InputConfig(Table):
    topics: tuple[str, ...] = ()
    format: Literal["msgpack", "json", "avro", "protobuf"] = "msgpack"
    registry: Annotated[dict[str, Secret], BeforeValidator(_client_properties)] = {}
    items: str | None = None
    key: str | None = None
    time: str | None = None
    transaction: str | None = None  # the order id, where a message is one line of an order
    attributes: tuple[str, ...] = ()
    buckets: dict[str, tuple[FiniteFloat, ...]] = {}  # the edges of an attribute's ranges
    filter: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # fields that count as null where they are missing
    item_separator: str | None = None
    decimal_comma: bool = False
    time_format: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    timezone: str = "UTC"
    skip_tombstones: bool = False
    max_message_bytes: Count = 8 << 20
    max_bad_share: Annotated[float, Field(ge=0, le=1)] = 0.95

    @property
    def items_path(self) -> str | None:
        return self.items or (None if self.attributes else "items")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.format in ("avro", "protobuf") and "url" not in self.registry:
            raise ValueError(f"the format {self.format} needs input.registry.url")
        if self.format == "msgpack" and self.registry:
            raise ValueError("a registry needs the format avro, protobuf or json")
        for field, edges in self.buckets.items():
            if field not in self.attributes:
                raise ValueError(f"{field!r} has buckets, but is not among the attributes")
            if not edges or list(edges) != sorted(set(edges)):
                raise ValueError(f"the buckets of {field!r} must be a list of rising numbers")
        return self


class BatchConfig(Table):
    size: Count | None = None
    interval_ms: PositiveDuration | None = None

    @model_validator(mode="after")
    def _has_a_trigger(self) -> Self:
        if self.size is None and self.interval_ms is None:
            raise ValueError("give batch.size, batch.interval or both")
        return self

    @property
    def period_ms(self) -> int | None:
        """The interval, if batches close at its multiples: that is, if it is the only trigger."""
        return None if self.size else self.interval_ms


@dataclass(frozen=True)
class WindowConfig(WindowModel):
    """A miner has no clock, so a reset by event time is the job's addition to the model."""

    reset_interval_ms: PositiveDuration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reset_interval_ms is not None and not self.landmark:
            raise SettingsError("reset_interval needs landmark")

    @property
    def most_batches(self) -> int:
        return (self.reset_every or MAX_BATCHES) if self.landmark else len(self.schedule.weights)

    @property
    def model(self) -> WindowModel:
        return WindowModel(**{f.name: getattr(self, f.name) for f in fields(WindowModel)})


class TimeConfig(Table):
    grace_ms: Duration = 5 * SECOND
    idle_ms: PositiveDuration = 5 * SECOND
    max_future_ms: Duration = HOUR
    max_ahead: Count = 100_000


class OrdersConfig(Table):
    gap_ms: PositiveDuration = 30 * SECOND
    max_duration_ms: PositiveDuration = HOUR


class StateConfig(Table):
    partitions: Count = 4
    max_keys: Count = 100_000
    key_idle_ms: PositiveDuration | None = None


class OutputConfig(Table):
    format: Literal["msgpack", "json"] = "msgpack"
    max_record_bytes: Annotated[int, Field(ge=1000)] = 900_000
    retention_ms: PositiveDuration = 7 * DAY
    snapshot_interval_ms: PositiveDuration = 5 * MINUTE

    @model_validator(mode="after")
    def _snapshots_outlive_retention(self) -> Self:
        if 2 * self.snapshot_interval_ms > self.retention_ms:
            raise ValueError("snapshot_interval must be at most half of retention")
        return self


class WatchConfig(Table):
    items: Annotated[tuple[Annotated[str, Field(max_length=1000)] | int, ...], Field(min_length=1)]
    min_support: Annotated[float, Field(gt=0, le=1)]


class AlertmanagerConfig(Table):
    url: Secret  # it may hold a password
    repeat_interval_ms: PositiveDuration = MINUTE
    labels: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], str] = {}

    @model_validator(mode="after")
    def _has_a_web_address(self) -> Self:
        TypeAdapter(HttpUrl).validate_python(self.url.get_secret_value())
        return self


class AlertsConfig(Table):
    rises: bool = True
    recent_batches: Count = 1
    significance: Annotated[float, Field(gt=0, lt=1)] = 1e-6
    min_growth: Annotated[FiniteFloat, Field(ge=1)] = 1.5
    bursty: bool = False
    warm_up: Count | None = None  # in batches
    resolve_after: Count = 2  # in slides
    max_firing: Count = 20
    max_itemsets: Count = 100_000
    watch: tuple[WatchConfig, ...] = ()
    alertmanager: AlertmanagerConfig | None = None

    @cached_property
    def watched(self) -> dict[tuple[str, ...], Fraction]:
        return {
            tuple(sorted(set(map(str, watch.items)))): Fraction(str(watch.min_support))
            for watch in self.watch
        }

    @model_validator(mode="after")
    def _watches_differ(self) -> Self:
        if len(self.watched) < len(self.watch):
            raise ValueError("two watches have the same items")
        return self


class HttpConfig(Table):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65_535)] = 6066
    token: Secret | None = None


class JobConfig(Table):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=200)]
    kafka: dict[str, Secret] = {}
    input: InputConfig = Field(default_factory=InputConfig)
    batch: BatchConfig
    window: WindowConfig
    mining: Criteria
    time: TimeConfig = Field(default_factory=TimeConfig)
    orders: OrdersConfig = Field(default_factory=OrdersConfig)
    state: StateConfig = Field(default_factory=StateConfig)
    output: OutputConfig = Field(default_factory=OutputConfig)
    alerts: AlertsConfig = Field(default_factory=AlertsConfig)
    http: HttpConfig = Field(default_factory=HttpConfig)

    @property
    def kafka_properties(self) -> dict[str, str]:
        """`[kafka]` in clear text, for librdkafka alone."""
        return {name: value.get_secret_value() for name, value in self.kafka.items()}

    @property
    def orders_by_time(self) -> bool:
        """Whether events wait for the watermark, to be batched in time order."""
        return bool(self.batch.interval_ms or self.input.transaction)

    @property
    def needs_watermarks(self) -> bool:
        return self.orders_by_time or self.state.key_idle_ms is not None

    @model_validator(mode="after")
    def _one_way_to_forget_a_key(self) -> Self:
        if self.state.key_idle_ms and self.batch.period_ms:
            raise ValueError("state.key_idle needs batch.size; intervals age out by themselves")
        return self

    @model_validator(mode="after")
    def _alerts_can_fire(self) -> Self:
        alerts, batches = self.alerts, self.window.most_batches
        if "alerts" not in self.mining.emit:
            return self
        if alerts.rises and alerts.recent_batches >= batches:
            raise ValueError("alerts need a window with more batches than alerts.recent_batches")
        if alerts.warm_up and alerts.warm_up > batches:
            raise ValueError(f"alerts.warm_up is more than the window's {batches:,} batches")
        return self


def load(
    path: Path | str | None, overrides: Mapping[str, Any] | None = None, *, offline: bool = False
) -> JobConfig:
    """Read and validate a job. An `offline` one needs no name, broker or topics."""
    settings: dict[str, Any] = {"batch": {}, "window": {}, "mining": {}}
    if offline:
        settings["name"] = "mine"
    source = f"{path}: " if path else ""
    try:
        for layer in (_read_file(path), _read_environment(), overrides or {}):
            _override(settings, layer)
        config = JobConfig.model_validate(settings)
    except ValidationError as error:
        raise SettingsError(source + "; ".join(map(describe, _first_faults(error)))) from None
    except OSError as error:
        raise SettingsError(f"{source}{error.strerror}") from None
    except ValueError as error:
        raise SettingsError(f"{source}{error}") from None
    if not offline and not config.input.topics:
        raise SettingsError(f"{source}input.topics is missing")
    if not offline and not config.kafka.keys() & {"bootstrap.servers", "metadata.broker.list"}:
        raise SettingsError(f'{source}kafka."bootstrap.servers" is missing')
    return config


def _read_file(path: Path | str | None) -> dict[str, Any]:
    return tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}


def _read_environment() -> dict[str, Any]:
    """`STREAMJOBS_BATCH__SIZE` is `size` in `[batch]`. An empty variable unsets its key."""
    layer: dict[str, Any] = {}
    for variable, text in os.environ.items():
        *tables, key = variable.removeprefix(ENV_PREFIX).lower().split("__")
        if variable.startswith(ENV_PREFIX) and (tables or key == "name"):
            table = layer
            for name in tables:
                if not isinstance(table := table.setdefault(name, {}), dict):
                    raise ValueError(f"{variable} clashes with another variable")
            table[key] = _list_or_text(text) if text else None
    return layer


def _list_or_text(text: str) -> object:
    """Only lists and tables are parsed here: the password `1e5` must stay as it is."""
    if text.startswith(("[", "{")):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {text}")["value"]
    return text


def _override(settings: dict[str, Any], layer: Mapping[str, Any]) -> None:
    for name, table in layer.items():
        below = settings.get(name, {})
        if isinstance(table, dict) and isinstance(below, dict):
            if name == "kafka":
                table = _properties(table)
            if name == "window" and WINDOW_MODELS & table.keys():  # one model replaces another
                below = {key: below[key] for key in below.keys() - WINDOW_MODELS}
            table = {key: value for key, value in (below | table).items() if value is not None}
        settings[name] = table


def _properties(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Unquoted TOML keys nest, and a variable's name has `_` for `.`; librdkafka wants neither."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = prefix + (key if key == "log_level" else key.replace("_", "."))
        if isinstance(value, dict) and "file" not in value:
            flat |= _properties(value, f"{name}.")
        else:
            flat[name] = value
    return flat


def _first_faults(error: ValidationError) -> Iterable[Mapping[str, Any]]:
    """One for each key: pydantic reports every element of a list and every type that it tried."""
    faults: dict[object, Mapping[str, Any]] = {}
    for fault in error.errors():
        key, within = fault["loc"][:2], fault["loc"][2:]
        if key[:1] in [("window",), ("mining",)]:
            within = tuple(step for step in within if isinstance(step, int))
        faults.setdefault(key, {**fault, "loc": key + within})
    return faults.values()


def describe(error: Mapping[str, Any]) -> str:
    """Never quotes the value, which may be a secret."""
    key = ".".join(str(step) for step in error["loc"])
    match error["type"]:
        case "extra_forbidden" | "unexpected_keyword_argument":
            return f"unknown key {key}"
        case "missing":
            return f"{key} is missing"
    return f"{key}: {error['msg'].removeprefix('Value error, ')}".removeprefix(": ")
