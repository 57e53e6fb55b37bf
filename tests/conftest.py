pytest_plugins = [
    "tests.support.kafka_fixtures",
    "tests.support.random_jobs",
    "tests.support.registry",
]
