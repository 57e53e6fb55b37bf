"""The slides of `mine`, as tables."""

from collections.abc import Iterable, Iterator
from datetime import UTC

from rich.console import Console
from rich.text import Text

from streamjobs.cli.tables import (
    alert_table,
    itemset_table,
    itemsets_heading,
    rule_table,
    slide_title,
)
from streamjobs.config import JobConfig
from streamjobs.windowing.slides import KeyedSlide


def showing_alerts(slides: Iterable[KeyedSlide], config: JobConfig) -> Iterator[KeyedSlide]:
    """Alerts show as they happen, since the last slide says nothing of earlier ones."""
    for keyed in slides:
        if keyed.alerts:
            Console().print(alert_table(keyed.alerts, _title(keyed, config).plain))
        yield keyed


def _title(keyed: KeyedSlide, config: JobConfig) -> Text:
    zone = config.input.zone if config.batch.align == "local" else UTC
    span = keyed.start_ms, keyed.end_ms, zone
    return slide_title(keyed.key, keyed.number, keyed.slide.window.transactions, *span)


def show_tables(slides: Iterable[KeyedSlide], config: JobConfig, limit: int) -> None:
    console = Console()
    for keyed in slides:
        size = keyed.slide.window
        console.print(_title(keyed, config))
        for output in filter(config.mining.emit.__contains__, ("frequent", "closed")):
            itemsets = getattr(keyed.slide, output)
            heading = itemsets_heading(
                len(itemsets), output, itemsets.threshold, itemsets.truncated
            )
            console.print(itemset_table(itemsets.top(limit), size.weight, heading))
        if "rules" in config.mining.emit:
            rules = keyed.slide.rules
            heading = itemsets_heading(len(rules), "rules", rules.threshold, rules.truncated)
            console.print(rule_table(rules.top(limit), heading))
