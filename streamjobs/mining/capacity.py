"""What a window can still take. Each check comes before anything has changed."""

from streamjobs.errors import LimitError
from streamjobs.mining.options import WindowModel
from streamjobs.mining.problem import weigh
from streamjobs.mining.store.counted import MAX_TRANSACTIONS, TOO_MANY
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.window_log import WindowLog


def batches_after(model: WindowModel, window: WindowLog, added: int, rows: Rows | None) -> int:
    """How many the window will hold. Raises `LimitError` if a landmark window has no room."""
    held = len(window.batch_sizes)
    if not model.landmark:
        return min(held + added, len(model.schedule.weights))
    if model.reset_every and held + added > model.reset_every:
        return (min(held, model.reset_every) + added - 1) % model.reset_every + 1
    refuse_if_full(model, window, rows)
    return held + added


def refuse_if_full(model: WindowModel, window: WindowLog, rows: Rows | None) -> None:
    """Raises `LimitError` if these rows would take a landmark window past its memory."""
    limit = model.max_memory_mb
    if window.held_bytes() + (rows.encoded_bytes if rows else 0) > limit << 20:
        raise LimitError(
            f"the landmark window has reached max_memory_mb = {limit}; raise it, or set reset_every"
        )


def may_overflow(model: WindowModel, window: WindowLog, more: int) -> bool:
    """Whether so many more transactions call for `refuse_overflow`, which is slower."""
    return model.schedule.heaviest * (window.transactions + more) > MAX_TRANSACTIONS


def refuse_overflow(model: WindowModel, sizes: list[int]) -> None:
    """Raises `LimitError` if batches of these sizes, newest first, would not fit 64 bits."""
    if sum(sizes) > MAX_TRANSACTIONS:
        raise LimitError(TOO_MANY)
    weigh(model.schedule, sizes)
