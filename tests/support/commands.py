"""The command line, run within the test's process."""

from click.testing import CliRunner

from streamjobs.cli import main


def invoke(*arguments, **options):
    """Click's result, whatever the exit status."""
    return CliRunner().invoke(main, list(map(str, arguments)), **options)


def printed(*arguments):
    """The standard output of a command that must succeed."""
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout
