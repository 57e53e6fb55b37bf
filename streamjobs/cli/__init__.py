"""The `streamjobs` command. A subcommand's module is imported only when it is used."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from streamjobs.cli.repeated_flags import refuse_repeats
from streamjobs.errors import StreamjobsError

# Each name is a module of this package, and the click command in it.
COMMANDS = {
    "demo": "Run the whole job on an embedded broker, with live output.",
    "run": "Run one worker of a job.",
    "reset": "Delete what a job has written, so that it starts over.",
    "init": "Write a commented job config.",
    "mine": "Batch and mine a file, with no broker.",
    "produce": "Replay a file into the input topic.",
    "watch": "Follow the output topics.",
    "query": "Ask a running job or a saved window with other settings.",
    "history": "Show a past result, a difference, or one set over time.",
    "check": "Validate the config, the connection, the topics and a sample of the input.",
}

OBJECTS_A_COLLECTION = 500_000


class LazyGroup(click.Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        """As a process of its own. Numba's many objects live to the end, so that looking for
        garbage among them, as they are made and again at exit, would take much of a short run.
        """
        gc.set_threshold(OBJECTS_A_COLLECTION)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would only spin
        try:
            return super().__call__(*args, **options)
        finally:
            gc.freeze()

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            refuse_repeats(command, rest)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StreamjobsError as error:
            raise click.ClickException(printable(str(error))) from None


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal obeys none."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamjobs", message="streamjobs %(version)s")
def main() -> None:
    """Exact frequent and closed itemsets over weighted sliding windows of Kafka streams."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # items need not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
