"""`streamjobs init`: a job config to start from."""

from importlib.resources import files
from pathlib import Path

import click

from streamjobs.errors import InputError


@click.command()
@click.argument("path", type=Path, default="job.toml")
def init(path: Path) -> None:
    """Write a commented job config to PATH (job.toml). An existing file is left alone."""
    try:
        with path.open("xb") as file:
            file.write((files("streamjobs.cli") / "job.toml").read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    click.echo(f"Wrote {path}. Set its broker and topics, then: streamjobs check {path}")
