"""What an installed copy is made of."""

from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_the_whole_package_and_the_licence(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        names = set(archive.namelist())
    files = (path for path in ROOT.glob("streamjobs/**/*.*") if path.suffix != ".pyc")
    assert {name for name in names if ".dist-info/" not in name} == {
        path.relative_to(ROOT).as_posix() for path in files
    }
    data = "py.typed", "web/static/index.html", "formats/records.schema.json", "cli/job.toml"
    assert {f"streamjobs/{name}" for name in data} <= names
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
