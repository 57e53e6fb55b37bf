"""The catalogue of metrics. No label holds a window key or an item, so the series are few."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="streamjobs", registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(name, meaning, labels, namespace="streamjobs", registry=REGISTRY)


def _histogram(name: str, meaning: str, *labels: str) -> Histogram:
    return Histogram(
        name, meaning, labels, namespace="streamjobs", registry=REGISTRY, buckets=_SECONDS
    )


# Counted once the Kafka transaction that holds them has committed.
MESSAGES = _counter("messages_total", "Input messages read, whatever became of them.")
TRANSACTIONS = _counter("transactions_total", "Transactions or order lines accepted.")
SKIPPED = _counter("skipped_messages_total", "Messages filtered out, and skipped tombstones.")
DEAD_LETTERS = _counter("dead_letters_total", "Input messages set aside.", "reason")
BATCHES = _counter("batches_total", "Batches closed.", "trigger")
SLIDES = _counter("slides_total", "Slides published.")
CHANGES = _counter("closed_changes_total", "Closed itemsets added, updated or removed.", "kind")
TRUNCATIONS = _counter("truncations_total", "Results cut short by max_itemsets.", "output")
ALERTS = _counter("alerts_total", "Alerts that fired or resolved.", "kind", "state")
SNAPSHOTS = _counter("snapshots_total", "Snapshots published.")

# Sums over the windows that this worker owns, each at its latest slide.
WINDOWS = _gauge("windows", "Windows that this worker owns.")
WINDOW_TRANSACTIONS = _gauge("window_transactions", "Transactions in those windows.")
ITEMSETS = _gauge("itemsets", "Frequent sets, closed sets or rules in those windows.", "output")
FIRING = _gauge("firing_alerts", "Alerts that are firing in those windows.")

UPDATE_SECONDS = _histogram("matrix_update_seconds", "Time to add a batch to the matrix.")
MINING_SECONDS = _histogram("mining_seconds", "Time to mine a slide.")
COMMIT_SECONDS = _histogram("commit_seconds", "Time to commit a Kafka transaction.", "stage")
RESTORE_SECONDS = _histogram("restore_seconds", "Time to take a partition over.", "stage")

LAG = _gauge(
    "consumer_lag", "Offsets not yet committed, and slides that wait to be mined.", "stage"
)
PARTITIONS = _gauge("partitions", "Partitions that this worker owns.", "stage")
PAUSED = _gauge("paused_partitions", "Owned partitions that are not being read.", "stage")
ALERTMANAGER_POSTS = _counter("alertmanager_posts_total", "Posts to Alertmanager.", "outcome")
REBALANCES = _counter("rebalances_total", "Rebalances of the consumer group.", "stage")
RECOVERIES = _counter("recoveries_total", "Faults that made a partition start again.", "stage")
LAST_PROGRESS = _gauge(
    "last_progress_timestamp_seconds", "When the stage last committed, or else started.", "stage"
)
