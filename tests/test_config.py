import re
import tomllib
from dataclasses import fields, is_dataclass

import pytest

from streamjobs.config import JobConfig, duration_ms, load
from streamjobs.errors import SettingsError
from tests.support.manual import DOCS, blocks

JOB = """
name = "baskets"
[kafka]
"bootstrap.servers" = "127.0.0.1:9092"
[input]
topics = ["transactions"]
[batch]
size = 1000
[window]
weights = [0.5, 0.3, 0.2]
[mining]
min_support = 0.02
"""


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    def read(text=JOB, overrides=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"STREAMJOBS_{name}", value)
        (tmp_path / "job.toml").write_text(text)
        return load(tmp_path / "job.toml", overrides)

    return read


def test_flags_override_the_environment_which_overrides_the_file(loaded):
    config = loaded(
        overrides={"batch": {"size": 7}},
        NAME="other",
        BATCH__SIZE="5",
        MINING__MIN_SUPPORT="0.28",
        MINING__EMIT='["closed"]',
    )
    assert (config.name, config.batch.size) == ("other", 7)
    assert (config.mining.min_support, list(config.mining.emit)) == (0.28, ["closed"])


def test_an_empty_variable_unsets_a_key(loaded):
    batch = loaded(BATCH__SIZE="", BATCH__INTERVAL="1.5m").batch
    assert (batch.size, batch.interval_ms) == (None, 90_000)


def test_an_overriding_window_model_replaces_the_files(loaded):
    assert loaded(WINDOW__BATCHES="2").window.schedule.weights.tolist() == [1, 1]


def test_kafka_properties_pass_through_as_text_however_they_are_given(loaded, tmp_path):
    (tmp_path / "user").write_text("alice\n")
    config = loaded(
        JOB.replace("[kafka]", "[kafka]\nlinger.ms = 5\ncheck.crcs = true\nlog_level = 3"),
        KAFKA__BOOTSTRAP_SERVERS="[::1]:9092",
        KAFKA__SASL_PASSWORD="1e5",
        KAFKA__SASL_USERNAME__FILE=str(tmp_path / "user"),
    )
    assert config.kafka_properties == {
        "bootstrap.servers": "[::1]:9092",
        "linger.ms": "5",
        "check.crcs": "true",
        "log_level": "3",
        "sasl.password": "1e5",
        "sasl.username": "alice",
    }


def test_secrets_are_never_shown(loaded):
    config = loaded(KAFKA__SASL_PASSWORD="hunter2", HTTP__TOKEN="hunter2" * 5)
    assert "hunter2" not in repr(config) + config.model_dump_json()
    with pytest.raises(SettingsError) as refusal:
        loaded(KAFKA__SASL_PASSWORD='["hunter2"]')
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("size =", "sise =", "unknown key batch.sise"),
        ("min_support", "minsup", "mining.min_support is missing; unknown key mining.minsup"),
        ("[batch]", "[bach]\n[batch]", "unknown key bach"),
        ("size = 1000", "", "give batch.size, batch.interval or both"),
        ("size = 1000", "size = 0", "batch.size: Input should be greater than 0"),
        ("size = 1000", "interval = 10", "batch.interval: 10 is not a duration"),
        ("size = 1000", "interval = '1s'\n[state]\nkey_idle = '1h'", "key_idle needs batch.size"),
        ("0.02", "2", "min_support is a share from 0 to 1"),
        ("0.02", "nan", "min_support must be a number"),
        ("[window]", "[window]\nbatches = 3", "weights and batches"),
        ("[window]", "[window]\nreset_interval = '1d'", "reset_interval needs landmark"),
        ("[batch]", "[output]\nretention = '1m'\n[batch]", "half of retention"),
        ("[batch]", "[http]\ntoken = { file = '/no/such' }\n[batch]", "cannot read /no/such"),
        ('"baskets"', '"my job"', "name: "),
        ('topics = ["transactions"]', "", "input.topics is missing"),
        ("bootstrap.servers", "bootstrap.server", "bootstrap.servers"),
        ("[batch]", "[batch", "line 7"),
    ],
)
def test_a_bad_config_gives_one_line_that_names_the_cause(loaded, old, new, complaint):
    with pytest.raises(SettingsError, match=rf"^\S+job\.toml: .*{re.escape(complaint)}.*\Z"):
        loaded(JOB.replace(old, new))


def test_a_misspelt_variable_is_refused(loaded):
    with pytest.raises(SettingsError, match="unknown key minning"):
        loaded(MINNING__MIN_SUPPORT="0.1")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"absent\.toml: No such file"):
        load(tmp_path / "absent.toml")


def keys_of(table):
    if is_dataclass(table):
        return {field.name.removesuffix("_ms"): field.name for field in fields(table)}
    return {field.alias: name for name, field in table.model_fields.items()}


@pytest.mark.parametrize("name", sorted(JobConfig.model_fields.keys() - {"name", "kafka"}))
def test_the_reference_has_every_key_with_its_default(name):
    section = (DOCS / "configuration.md").read_text().split(f"## `[{name}]`")[1].split("\n## ")[0]
    documented = dict(re.findall(r"^\| `(\w+)` \|\s*(?:`(.*?)`)?", section, re.MULTILINE))
    table = JobConfig.model_fields[name].annotation
    assert documented.keys() == keys_of(table).keys()
    for key, attribute in keys_of(table).items():
        if is_dataclass(table):
            default = getattr(table, attribute, None)
        else:
            default = table.model_fields[attribute].get_default(call_default_factory=True)
        stated = tomllib.loads(f"value = {documented[key]}")["value"] if documented[key] else None
        if stated and attribute.endswith("_ms"):
            stated = duration_ms(stated)
        assert stated == (list(default) if isinstance(default, tuple) else default), key


@pytest.mark.parametrize("page", ["alerts.md", "configuration.md", "time.md"])
def test_the_examples_in_the_docs_load(loaded, page):
    examples = blocks(page, "toml")
    assert examples
    for example in examples:
        loaded(overrides=tomllib.loads(re.sub(r"\{ file = .*\}", '"a secret"', example)))
