"""Compiles the kernels and fetches Kafka once, before test processes would race to do so."""

from streamjobs.windowing.warm_up import warm_up
from tests.support.broker import classpath, missing_tools

if __name__ == "__main__":
    warm_up()
    if not missing_tools():
        classpath()
