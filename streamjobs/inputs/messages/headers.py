"""A message's headers, even where a name is not UTF-8."""

import gc
from operator import methodcaller
from typing import Any

Headers = list[tuple[str, Any]]

# On such a name the client sets an exception and yet returns. A plain call that Python has
# specialised does not check for that, and the exception would surface somewhere else.
_checked_headers = methodcaller("headers")


def headers_of(message: Any) -> Headers:
    """Leaves out those whose name is not UTF-8, which the client can neither give nor send."""
    try:
        return _checked_headers(message) or []
    except (SystemError, UnicodeDecodeError):
        message.set_headers(readable := _salvage(message))
        return readable


def _salvage(message: Any) -> Headers:
    """The client has kept its list, with a hole for the name. Reading the hole would crash."""
    try:
        return [pair for pair in _checked_headers(message) if len(gc.get_referents(pair)) == 2]
    except (SystemError, UnicodeDecodeError):
        return []
