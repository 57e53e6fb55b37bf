"""Each way to install, tried away from the checkout. Slow, so only `make installs` runs it.

PYTHONS lists the interpreters to try. The wheel and the git URL are of the last commit.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.baskets import baskets, batched, expected_slides
from tests.support.broker import free_ports
from tests.support.jobs import eventually

pytestmark = pytest.mark.timeout(1800)

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
PYTHONS = os.environ.get("PYTHONS", sys.executable).split()
IMAGE_PYTHON = Path(os.environ.get("IMAGE_PYTHON", "/usr/bin/python3"))  # any user may run it
COMPILE_TIMEOUT_S = 600


def get(port, path):
    """The text of a page, or None if it is not served."""
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as page:
        return page.read().decode()


@contextmanager
def serving(command, port, log, **options):
    """Runs a worker from when it is ready until it has drained."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        eventually(lambda: process.poll() is not None or get(port, "/readyz"), COMPILE_TIMEOUT_S)
        assert process.poll() is None, log.read_text()
        yield
        process.terminate()
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.kill()


def assert_serves_the_page(port):
    assets = re.findall(r'(?:src|href)="/?([^"]+\.(?:js|css|svg))"', get(port, "/"))
    assert assets and all(get(port, f"/{asset}") for asset in assets)


def assert_mines(job):
    rows = baskets(50)
    job.send(rows)
    job.catch_up()
    assert job.slides() == {None: expected_slides(batched(rows))}


class Image:
    """The Dockerfile's steps, replayed in a folder that stands for `/`."""

    def __init__(self, root):
        self.root = root
        for folder in ("bin", "etc/streamjobs", "tmp"):
            (root / folder).mkdir(parents=True)
        root.chmod(0o755)
        (root / "tmp").chmod(0o1777)
        (root / "bin/python").symlink_to(IMAGE_PYTHON)
        self.environment = {"PATH": f"{root}/bin:/usr/bin:/bin", "TMPDIR": f"{root}/tmp"}
        self.command = []
        text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
        text = re.sub(r"/(opt|src|etc)\b", rf"{root}/\1", text)
        for instruction, argument in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            self._replay(instruction, argument)

    def _replay(self, instruction, argument):
        match instruction:
            case "ENV":
                name, value = argument.split("=")
                self.environment[name] = value.replace("$PATH", self.environment["PATH"])
            case "COPY":
                *sources, target = argument.split()
                Path(target.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
                subprocess.run(["cp", "-R", *sources, target], cwd=ROOT, check=True)
            case "RUN":
                network = re.compile("PIP_|SSL_|HOME$|.*_(proxy|CA_BUNDLE)$", re.IGNORECASE)
                for_pip = {name: v for name, v in os.environ.items() if network.match(name)}
                environment = for_pip | self.environment
                subprocess.run(argument, shell=True, cwd=self.root, env=environment, check=True)
            case "USER":
                self.user, self.group = map(int, argument.split(":"))
            case "ENTRYPOINT" | "CMD":
                self.command += json.loads(argument)
            case _:
                assert instruction in ("FROM", "EXPOSE")


@pytest.fixture
def image():
    if os.geteuid():
        pytest.skip("only root can start the worker as the image's user")
    with tempfile.TemporaryDirectory() as root:
        yield Image(Path(root))


def test_the_image_mines_as_its_own_user_and_compiles_nothing(image, new_job, tmp_path):
    job, (port,), log = new_job(), free_ports(1), tmp_path / "log"
    shutil.copy(job.path, image.root / "etc/streamjobs/job.toml")
    http = {"STREAMJOBS_HTTP__HOST": "127.0.0.1", "STREAMJOBS_HTTP__PORT": str(port)}
    user = {"user": image.user, "group": image.group, "extra_groups": []}
    writable = ["find", image.root / "opt", "-writable", "-not", "-type", "l"]
    assert not subprocess.check_output(writable, cwd=image.root, **user)

    environment = image.environment | http | {"NUMBA_DEBUG_CACHE": "1"}
    with serving(image.command, port, log, cwd=image.root, env=environment, **user):
        assert_mines(job)
    assert "data loaded" in log.read_text()
    assert "data saved" not in log.read_text() and "Compiling" not in log.read_text()

    # The key of the cached code names a family, and nothing of this machine's processor.
    indexes = [path.read_bytes() for path in image.root.glob("opt/**/*.nbi")]
    assert indexes and all(re.search(b"x86-64-v3|generic", index) for index in indexes)
    assert not any(b"+sse2" in index for index in indexes)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("install")


@pytest.fixture(scope="module")
def sources(place):
    """The wheel is built from the source distribution, so that is tried too."""
    subprocess.run(["git", "clone", "--quiet", ROOT, place / "clone"], check=True)
    subprocess.run([UV, "build", "--quiet", "--out-dir", place, place / "clone"], check=True)
    shutil.rmtree(place / "clone")
    return {"wheel": next(place.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("python", PYTHONS)
def test_demo_and_run_work_with_fresh_dependencies(python, source, sources, place, new_job):
    venv = place / f"venv-{PYTHONS.index(python)}"  # one path a Python, so one compilation
    away = {"cwd": place, "env": os.environ | {"NUMBA_CACHE_DIR": f"{venv}-kernels"}}
    subprocess.run([UV, "venv", "--quiet", "--clear", "--python", python, venv], check=True)
    subprocess.run([UV, "pip", "install", "--python", venv, sources[source]], check=True, **away)
    streamjobs, (port,), log = venv / "bin/streamjobs", free_ports(1), place / "log"

    assert subprocess.check_output([streamjobs, "--version"], **away).startswith(b"streamjobs ")
    subprocess.run([streamjobs, "init", venv / "job.toml"], check=True, **away)
    assert "min_support" in (venv / "job.toml").read_text()

    demo = [streamjobs, "demo", "--port", str(port), "--output", "jsonl"]
    with serving(demo, port, log, **away):
        eventually(lambda: re.search(r'"slide": ?3', log.read_text()))
        assert_serves_the_page(port)

    job = new_job(http={"port": port})
    with serving([streamjobs, "run", job.path], port, log, **away):
        assert_mines(job)
        assert_serves_the_page(port)
