"""Follows the tutorial from its file to its table, with real parts. `make connect` runs it."""

import shlex
import subprocess
import sys
import tomllib

from tests.connect import servers
from tests.support.commands import invoke
from tests.support.jobs import eventually
from tests.support.manual import DOCS, blocks, words


def printed_by(commands):
    """The lines, each as its words."""
    results = [invoke(*shlex.split(command)[1:]) for command in commands]
    assert not any(result.exit_code for result in results), [each.output for each in results]
    return words("".join(result.output for result in results))


def assert_shown(shown, printed):
    remaining = iter(printed)
    assert all(line in remaining for line in words(shown)), printed


def test_each_step_prints_what_the_page_shows(new_job, bootstrap, database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, init, backtest, start, look, _ = map(str.splitlines, blocks("tutorial.md", "sh"))
    shown = iter(blocks("tutorial.md", "text"))
    _, script, _, file = first[0].split()
    (tmp_path / file).write_bytes(subprocess.check_output([sys.executable, DOCS.parent / script]))
    assert_shown(next(shown), printed_by(first[1:]))
    assert_shown(next(shown), printed_by(init))

    job, written = new_job(), tomllib.loads((tmp_path / "job.toml").read_text())
    edits = tomllib.loads(*blocks("tutorial.md", "toml"))
    del written["name"], written["kafka"], written["input"]["topics"], edits["name"]
    job.path = tmp_path / "job.toml"
    job.tables |= {"batch": {}, "window": {}}
    job.configure(**written)
    job.configure(**edits)
    assert_shown(next(shown), printed_by(backtest))

    printed_by(start[:-1])
    job.start()
    job.catch_up()
    assert_shown(next(shown), printed_by(look))

    query = blocks("tutorial.md", "sql")[0].replace("baskets_closed_rows", '"{}_closed_rows"')
    rows = [line.split() for line in next(shown).splitlines()]
    expected = [{"items": items, "count": int(count)} for items, _, count in rows]
    with servers.connect(tmp_path, bootstrap, job.name, database):
        eventually(lambda: database.rows(query.format(job.name)) == expected, 240)
