"""TLS, SASL and ACLs, against a broker that enforces them."""

import subprocess

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AdminClient,
    NewTopic,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from streamjobs import CaughtUp, Subscriber
from tests.support.baskets import baskets, batched, expected_slides
from tests.support.broker import free_ports
from tests.support.commands import invoke
from tests.support.jobs import Job

PASSWORD = "open-sesame"
LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"
# As in docs/operations.md: (resource, suffix of the job's name, pattern, operations)
ACLS = [
    ("topic", "-input", "literal", ["read"]),
    ("topic", ".", "prefixed", ["read", "write", "create", "delete", "describe_configs"]),
    ("group", ".", "prefixed", ["read"]),
    ("transactional_id", ".", "prefixed", ["write"]),
]


@pytest.fixture(scope="module")
def secured(new_cluster, tmp_path_factory):
    """The cluster, and the properties that reach its TLS port. Its plain port is for set-up."""
    folder, (port,) = tmp_path_factory.mktemp("tls"), free_ports(1)
    store = ["-keystore", folder / "broker.p12", "-storepass", PASSWORD, "-alias", "broker"]
    identity = ["-keyalg", "EC", "-dname", "CN=broker", "-ext", "SAN=ip:127.0.0.1"]
    for action in (["-genkeypair", *identity], ["-exportcert", "-rfc", "-file", folder / "ca.pem"]):
        subprocess.run(["keytool", *action, *store], check=True, capture_output=True)
    properties = {
        "ssl.keystore.location": folder / "broker.p12",
        "ssl.keystore.password": PASSWORD,
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGIN.format(
            "plain.Plain", f'user_job="{PASSWORD}"'
        ),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": LOGIN.format("scram.Scram", ""),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with new_cluster(listeners={"SASL_SSL": port}, properties=properties) as cluster:
        admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion("job", scram, PASSWORD.encode())
        admin.alter_user_scram_credentials([user])["job"].result()
        yield (
            cluster,
            {
                "bootstrap.servers": f"127.0.0.1:{port}",
                "security.protocol": "SASL_SSL",
                "ssl.ca.location": folder / "ca.pem",
                "sasl.mechanism": "PLAIN",
                "sasl.username": "job",
            },
        )


def granted_job(secured, folder, name, acls=ACLS):
    cluster, kafka = secured
    job = Job(folder, cluster.bootstrap, name, kafka=kafka)
    job.admin.create_topics([NewTopic(job.input, 1)])[job.input].result()
    bindings = [
        AclBinding(resource, name + suffix, pattern, "User:job", "*", operation, "allow")
        for resource, suffix, pattern, operations in acls
        for operation in operations
    ]
    for creation in job.admin.create_acls(bindings).values():
        creation.result()
    return job


def test_the_documented_acls_suffice_and_the_password_is_not_logged(secured, tmp_path):
    rows = baskets(40)
    (tmp_path / "secret").write_text(PASSWORD + "\n")
    with granted_job(secured, tmp_path, "granted") as job:
        for part, mechanism, environment in (
            (rows[:25], "PLAIN", {"STREAMJOBS_KAFKA__SASL_PASSWORD": PASSWORD}),
            (rows[25:], "SCRAM-SHA-512", {}),
        ):
            job.configure(kafka={"sasl.mechanism": mechanism})
            job.send(part)
            worker = job.start(environment)
            job.catch_up()
            worker.stop()
            assert PASSWORD not in worker.log
            job.configure(kafka={"sasl.password": {"file": tmp_path / "secret"}})
        assert job.slides() == {None: expected_slides(batched(rows))}


def test_a_wrong_password_is_reported_and_not_shown(secured, tmp_path):
    with granted_job(secured, tmp_path, "wrong") as job:
        failure = job.start({"STREAMJOBS_KAFKA__SASL_PASSWORD": "guesswork"}).failure()
    assert "uthentication" in failure and "guesswork" not in failure


def test_a_missing_acl_stops_the_worker(secured, tmp_path):
    with granted_job(secured, tmp_path, "denied", ACLS[:-1]) as job:
        failure = job.start({"STREAMJOBS_KAFKA__SASL_PASSWORD": PASSWORD}).failure()
    assert "authorization failed" in failure.lower()


def test_a_subscriber_needs_only_to_read_its_topic(secured, tmp_path):
    cluster, kafka = secured
    signed_in = {name: str(value) for name, value in kafka.items()} | {"sasl.password": PASSWORD}
    acls = [("topic", ".closed", "literal", ["read"])]
    with granted_job(secured, tmp_path, "reader", acls) as job:
        job.configure(kafka=dict.fromkeys(kafka) | {"bootstrap.servers": cluster.bootstrap})
        job.start()
        job.send(baskets(10))
        job.catch_up()
        with Subscriber(job.name, signed_in) as subscriber:
            assert isinstance(subscriber.poll(60), CaughtUp)
            job.send(baskets(10))
            assert subscriber.poll(60).slide == 2


def test_check_finds_that_topics_may_not_be_created(secured, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMJOBS_KAFKA__SASL_PASSWORD", PASSWORD)
    acls = [(*where, set(operations) - {"create"}) for *where, operations in ACLS]
    with granted_job(secured, tmp_path, "uncreated", acls) as job:
        refused = invoke("check", job.path)
    assert refused.exit_code == 1 and "cannot create the topic uncreated." in refused.output
