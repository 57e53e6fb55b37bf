"""The examples in the manual's pages, for the tests that run them."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    """The arguments of each shell line, without its program."""
    return [shlex.split(line)[1:] for line in "".join(blocks(page, "sh")).splitlines()]


def words(text):
    """Each line as its words, so that a table's padding and rules do not count."""
    return [line.split() for line in text.splitlines() if any(map(str.isalnum, line))]
