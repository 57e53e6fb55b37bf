"""Apache Kafka with the topic policies of managed clusters, and with a listener like MSK's."""

import os
import shutil
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from streamjobs import Subscriber
from streamjobs.config import load
from streamjobs.errors import SettingsError
from streamjobs.kafka import providers
from streamjobs.kafka.provisioning import create_topics, set_up_topics, written_topics
from streamjobs.kafka.topics import topic_settings
from tests.support.baskets import baskets, batched, expected_slides
from tests.support.broker import free_ports
from tests.support.commands import invoke
from tests.support.jobs import Job
from tests.support.needs import lacking

MIB = 1 << 20
OAUTH = "listener.name.sasl_plaintext.oauthbearer.sasl"
MSK = "b-1.shop.a1b2c3.c2.kafka.eu-west-1.amazonaws.com:9098"  # never connected to
SERIALS = count()


@pytest.fixture(scope="module")
def managed(new_cluster):
    """The cluster, and the address that takes IAM's tokens."""
    if not shutil.which("javac"):
        lacking("the broker's plugins need javac")
    (port,) = free_ports(1)
    properties = {
        "create.topic.policy.class.name": "Managed$Policy",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{OAUTH}.server.callback.handler.class": "Managed$Iam",
        f"{OAUTH}.jaas.config": "org.apache.kafka.common.security.oauthbearer."
        'OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
    }
    plugins = Path(__file__).with_name("Managed.java")
    options = {"listeners": {"SASL_PLAINTEXT": port}, "properties": properties, "plugins": plugins}
    with new_cluster(**options) as cluster:
        yield cluster, f"127.0.0.1:{port}"


@pytest.fixture
def job_on(managed, tmp_path):
    def create(provider, **tables):
        job = Job(tmp_path, managed[0].bootstrap, f"{provider}-{next(SERIALS)}", **tables)
        create_topics(job.admin, {job.input: {}}, 1)
        return jobs.enter_context(job)

    with ExitStack() as jobs:
        yield create


@pytest.fixture
def aws(monkeypatch):
    """Made-up credentials, and no other place to look for any. Returns the variables."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    files = "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"
    variables = dict.fromkeys(files, os.devnull) | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "MADEUP",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    providers._signer.cache_clear()
    return variables


def check(job):
    return invoke("check", job.path)


def own_topics(job):
    return [t for t in job.admin.list_topics(timeout=10).topics if t.startswith(f"{job.name}.")]


def iam(managed):
    mechanism = {"sasl.mechanism": "AWS_MSK_IAM", "aws.region": "eu-west-1"}
    return mechanism | {"bootstrap.servers": managed[1], "security.protocol": "SASL_PLAINTEXT"}


@pytest.mark.parametrize(
    ("provider", "said", "segment_bytes"),
    [
        ("confluent", "segment.bytes=52428800, segment.ms=14400000", 50 * MIB),
        ("serverless", "segment.bytes=default, segment.ms=default", 1024 * MIB),
    ],
)
def test_a_job_starts_within_the_policy_as_check_foresees(job_on, provider, said, segment_bytes):
    job = job_on(provider, input={"key": "store", "overall": True}, output={"rows": ["closed"]})
    foreseen = check(job)
    assert foreseen.exit_code == 0, foreseen.output
    assert f"{job.name}.chunks will be created, as the cluster allows: {said}" in foreseen.output
    assert f"{job.name}.closed will be created\n" in foreseen.output
    assert not own_topics(job)

    job.send({"store": "north", "items": row} for row in baskets(30))
    job.start(), job.start()  # they race to create the topics
    job.catch_up()
    assert job.slides() == dict.fromkeys(["north", None], expected_slides(batched(baskets(30))))
    assert job.messages("closed.rows")
    for suffix, cleanup in ("chunks", "delete"), ("closed.rows", "compact"):
        actual = topic_settings(job.admin, f"{job.name}.{suffix}")
        sizes = int(actual["max.message.bytes"]), int(actual["segment.bytes"])
        assert (actual["cleanup.policy"], sizes) == (cleanup, (8 * MIB, segment_bytes))


def test_a_cluster_with_no_policy_gives_all_that_is_asked(job_on):
    config = load((job := job_on("free", output={"rows": ["closed"]})).path)
    set_up_topics(job.admin, config)
    for topic, wanted in written_topics(config).items():
        assert wanted.items() <= topic_settings(job.admin, topic).items()


def test_records_near_the_limit_get_the_room_that_there_is(job_on):
    job = job_on("serverless", output={"max_record_bytes": 8 * MIB - 20_000})
    set_up_topics(job.admin, load(job.path))
    limit = topic_settings(job.admin, f"{job.name}.closed")["max.message.bytes"]
    assert int(limit) == 8 * MIB


@pytest.mark.parametrize(
    ("provider", "output", "cause"),
    [
        ("expiring", {}, "retention.ms may not be -1"),
        ("confluent", {"max_record_bytes": 9 * MIB}, "; lower output.max_record_bytes"),
    ],
)
def test_check_and_a_worker_refuse_alike_and_create_nothing(job_on, provider, output, cause):
    job = job_on(provider, output=output)
    foreseen, failure = check(job), job.start().failure()
    assert foreseen.exit_code == 1 and cause in failure and failure in foreseen.output
    assert not own_topics(job)


def test_a_worker_and_a_subscriber_sign_in_with_iam(managed, job_on, aws):
    job, rows = job_on("serverless", kafka=iam(managed), state={"partitions": 1}), baskets(20)
    job.send(rows)
    worker = job.start(aws)
    job.catch_up()
    assert job.slides() == {None: expected_slides(batched(rows))}
    assert aws["AWS_SECRET_ACCESS_KEY"] not in worker.log
    with Subscriber(job.name, iam(managed)) as subscriber:
        list(subscriber.drain())
        assert subscriber.closed[None].slide == 2


def test_a_key_that_the_cluster_does_not_know_is_reported(managed, job_on, aws, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "STRANGER")
    refused = check(job_on("serverless", kafka=iam(managed)))
    assert refused.exit_code == 1 and "uthentication" in refused.output


@pytest.mark.parametrize("host", [MSK, "boot-a1.c2.kafka-serverless.eu-west-1.amazonaws.com:9098"])
def test_the_mechanism_alone_gives_tls_the_region_and_a_token_that_expires(aws, host):
    given = providers.with_msk_iam({"bootstrap.servers": host, "sasl.mechanisms": "aws_msk_iam"})
    assert (given["security.protocol"], given["sasl.mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    assert given["oauth_cb"] is providers._signer("eu-west-1")
    assert given["oauth_cb"](None)[1] == pytest.approx(time.time() + 900, abs=60)


@pytest.mark.parametrize(("host", "cause"), [(MSK, "credentials"), ("kafka:9098", "aws.region")])
def test_what_iam_lacks_is_named(aws, monkeypatch, host, cause):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(SettingsError, match=cause):
        providers.with_msk_iam({"bootstrap.servers": host, "sasl.mechanism": "AWS_MSK_IAM"})


def test_event_hubs_gets_the_only_compression_that_it_has():
    hosts = "Shop.servicebus.windows.net:9093", MSK
    assert [providers.compression({"bootstrap.servers": h}) for h in hosts] == ["gzip", "lz4"]
