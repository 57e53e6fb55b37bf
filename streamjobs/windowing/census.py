"""Totals over the keys of a partition, kept up as they slide so that none has to be read."""

from streamjobs.alerts.incident import OpenAlert
from streamjobs.events import Key
from streamjobs.state.key_log import NO_SIZES, Cursor, Sizes

KEYS_LISTED = 1000


class Census:
    def __init__(self) -> None:
        self.windows = self.transactions = self.frequent = self.closed = self.rules = 0
        self.listed: dict[Key, None] = {}  # some of the keys that have a window
        self.open_alerts: dict[Key, tuple[OpenAlert, ...]] = {}

    @property
    def firing(self) -> int:
        return sum(map(len, list(self.open_alerts.values())))

    def add(self, key: Key, cursor: Cursor, was: Sizes = NO_SIZES) -> None:
        """Count a key as it is now, in place of what it `was`."""
        if (now := cursor.sizes) is not was:
            self.windows += bool(now.transactions) - bool(was.transactions)
            self.transactions += now.transactions - was.transactions
            self.frequent += now.frequent - was.frequent
            self.closed += now.closed - was.closed
            self.rules += now.rules - was.rules
            if not now.transactions:
                self.listed.pop(key, None)
            elif len(self.listed) < KEYS_LISTED:
                self.listed[key] = None
        if cursor.open_alerts:
            self.open_alerts[key] = cursor.open_alerts
        elif self.open_alerts:
            self.open_alerts.pop(key, None)
