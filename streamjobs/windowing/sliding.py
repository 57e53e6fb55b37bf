"""One step of one key: its next batch or its new settings, mined, and published if it is news."""

import time
from copy import deepcopy
from dataclasses import replace

from msgspec.structs import astuple

from streamjobs.alerts.alert import AlertChange
from streamjobs.config import JobConfig
from streamjobs.errors import LimitError
from streamjobs.events import END_OF_TIME, NO_EVENTS, Events, Key
from streamjobs.mining.miner import Miner
from streamjobs.mining.results import Result, Slide, WindowSize
from streamjobs.mining.together.many_windows import Together
from streamjobs.state.key_log import NO_CUT, Cut, KeyLog, Sizes
from streamjobs.state.key_store import KeyStore
from streamjobs.state.settings import Settings
from streamjobs.windowing.alerting import Alerting
from streamjobs.windowing.batching import Batch, Batching, Move, Trigger
from streamjobs.windowing.best_few import with_best_few
from streamjobs.windowing.crowd import Crowd, is_modest, is_small
from streamjobs.windowing.miners import HeldMiner, Miners, fill, take_in
from streamjobs.windowing.slides import EMPTY, KeyedSlide, KeyedSnapshot, Refused, Stamp

Turn = tuple[Key, KeyLog, Batch]

_LISTED_OUTPUTS = ("frequent", "closed", "rules")


class Sliding:
    def __init__(
        self,
        config: JobConfig,
        batching: Batching,
        settings: Settings,
        logs: KeyStore,
        refused: list[Refused],
    ) -> None:
        self._config, self._batching, self._settings = config, batching, settings
        self._refused, self._writes_rows = refused, bool(config.output.rows)
        self._suggestions = config.output.suggestions * ("recommendations" in config.output.rows)
        self._miners = Miners()
        listed = [output for output in settings.criteria.emit if output != "alerts"]
        self._lists_nothing = not listed
        criteria = replace(settings.criteria, emit=listed or ["closed"])
        self._together = Together(settings.model, criteria, settings.has_values, self._suggestions)
        criteria = replace(criteria, emit=["closed"])
        self._closed_together = Together(settings.model, criteria, settings.has_values)
        self._suits_a_crowd = self._together.is_possible
        self._alerting = (
            Alerting(config, batching, logs) if "alerts" in config.mining.emit else None
        )
        if not self._alerting:
            logs.forget_memories()
        elif config.alerts.watch:  # every step asks a miner
            self._suits_a_crowd = False

    def suits_a_crowd(self, key: Key, log: KeyLog, cut: Cut = NO_CUT) -> bool:
        if not (self._suits_a_crowd and (log.cursor.mined_rows or cut.rows)):
            return False
        if not is_small(log, cut):
            return False
        held = self._miners.get(key)  # which has a snapshot at hand
        return not held or (cut is not NO_CUT and is_modest(held.result))

    def slide(self, key: Key, log: KeyLog, batch: Batch) -> KeyedSlide | None:
        started = time.perf_counter()
        from_empty = not log.cuts
        mined = self._miners.get(key) or self._build(log, self._settings)
        miner, before = mined.miner, with_best_few(mined.result, mined.miner, self._suggestions)
        events = log.waiting_events(batch.cut)
        move = self._batching.advance(log, batch)
        self._refuse_late(key, move)
        stays_empty = from_empty and not log.cuts
        if stays_empty and log.cursor.look_ms == END_OF_TIME:
            return None
        if move.was_cleared:
            miner.clear()
        if self._config.batch.period_ms:
            gained = self._batching.batches(log) if move.was_cleared else move.gained
            take_in(miner, events, log, self._batching, gained)
        else:
            miner.add(events.rows, events.counts)
        if self._config.window.landmark:
            self._check_memory(log, miner)

        updated = time.perf_counter()
        slide = mined.result = with_best_few(miner.mine(), miner, self._suggestions)
        alerts = self._alert(key, log, slide.window, events, miner) if self._alerting else ()
        self._miners.keep(key, mined, log)
        log.cursor.sizes = _sizes_of(slide)
        if not alerts and (
            stays_empty or not (self._is_due(key, log, move) or _differ(before, slide))
        ):
            return None
        keyed = self._publish(key, log, before, slide, batch.trigger, from_empty)
        keyed.alerts, keyed.update_seconds = alerts, updated - started
        keyed.mine_seconds = time.perf_counter() - updated
        return keyed

    def slide_crowd(self, turns: list[Turn]) -> tuple[list[KeyedSlide], list[Turn]]:
        """As `slide` for each, which must suit a crowd; and those left as they were."""
        started, crowd, moved = time.perf_counter(), Crowd(self._batching), []
        for _, log, batch in turns:
            saved, from_empty = log.save(), not log.cuts
            crowd.note_before(log, batch.cut)
            events = log.waiting_events(batch.cut) if self._alerting else NO_EVENTS
            move = self._batching.advance(log, batch)
            crowd.note_after(log, move.gained)
            moved.append((saved, from_empty, move, events))
        updated, published, left = time.perf_counter(), [], []
        compares = self._writes_rows or not all(move.counted for _, _, move, _ in moved)
        steps = self._together.slide(*crowd.placed(), compares)
        for turn, (saved, from_empty, move, events), step in zip(turns, moved, steps, strict=True):
            key, log, batch = turn
            if step is None:
                log.roll_back(saved)
                left.append(turn)
                continue
            self._miners.drop(key)
            before, slide = step
            if self._lists_nothing:
                for result in filter(None, step):
                    result.outputs.pop("closed")
                    result.outputs.pop("changes", None)
            self._refuse_late(key, move)
            is_step = log.cuts or not from_empty or log.cursor.look_ms != END_OF_TIME
            alerts = (
                self._alert(key, log, slide.window, events) if self._alerting and is_step else ()
            )
            log.cursor.sizes = _sizes_of(slide)
            is_news = self._is_due(key, log, move) or not before or _differ(before, slide)
            if alerts or (is_news and (log.cuts or not from_empty)):
                published.append(self._publish(key, log, before, slide, batch.trigger, from_empty))
                published[-1].alerts = alerts
        if published:
            published[0].update_seconds = (updated - started) / len(turns)
            published[0].mine_seconds = (time.perf_counter() - updated) / len(turns)
        return published, left

    def resettle(self, key: Key, log: KeyLog, old: Settings) -> KeyedSlide | None:
        """Mine the same window with the job's settings, in place of those that it had."""
        log.cursor.is_full = False
        if not self._alerting:
            log.cursor.open_alerts, log.cursor.look_ms = (), END_OF_TIME
        if not log.cuts or old.mines_like(self._settings):
            self._batching.refit(log)
            return None
        mined = self._build(log, old)
        before = with_best_few(mined.result, mined.miner, self._suggestions)
        self._batching.refit(log)
        new = self._settings
        mined.miner.reconfigure(new.model, new.criteria, new.has_values)
        slide = fill(mined.miner, log, self._batching).mine()
        slide = mined.result = with_best_few(slide, mined.miner, self._suggestions)
        is_emptied = self._alerting and not log.cuts
        alerts = self._alert(key, log, slide.window, NO_EVENTS, mined.miner) if is_emptied else ()
        self._miners.keep(key, mined, log)
        log.cursor.sizes = _sizes_of(slide)
        if _frame(before) == _frame(slide) and not _differ(before, slide):
            return None
        keyed = self._publish(key, log, before, slide, "settings", "closed" not in before.outputs)
        keyed.alerts = alerts
        return keyed

    def miner(self, key: Key, log: KeyLog) -> Miner:
        """A miner of the key's window that is the caller's own."""
        if mined := self._miners.get(key):
            return mined.miner.copy()
        self._batching.refit(log := deepcopy(log))  # the key may not have met the settings yet
        return self._build(log, self._settings).miner

    def snapshot(self, key: Key, log: KeyLog) -> KeyedSnapshot:
        mined = self._miners.get(key) or self._build(log, self._settings)
        return self._snapshot(key, log, mined.result)

    def standing(self, key: Key, log: KeyLog) -> tuple[Stamp, Result]:
        """The key's last slide. It must have met the job's settings."""
        cursor, mined = log.cursor, self._miners.get(key) or self._build(log, self._settings)
        result = with_best_few(mined.result, mined.miner, self._suggestions)
        return Stamp(key, cursor.slide, result.window, cursor.start_ms, cursor.end_ms), result

    def snapshot_crowd(self, logs: list[tuple[Key, KeyLog]]) -> list[KeyedSnapshot | None]:
        """As `snapshot` for each, which must suit a crowd; None for one that has to go alone."""
        crowd = Crowd(self._batching)
        for _, log in logs:
            crowd.note_standing(log)
        steps = zip(logs, self._closed_together.slide(*crowd.placed(), False), strict=True)
        return [step and self._snapshot(key, log, step[1]) for (key, log), step in steps]

    def _snapshot(self, key: Key, log: KeyLog, result: Result) -> KeyedSnapshot:
        cursor, closed = log.cursor, result.outputs.get("closed")
        size = self._size(log, result.window) if log.cuts else EMPTY
        return KeyedSnapshot(key, cursor.slide, size, cursor.start_ms, cursor.end_ms, closed)

    def _alert(
        self, key: Key, log: KeyLog, window: WindowSize, events: Events, miner: Miner | None = None
    ) -> list[AlertChange]:
        assert self._alerting
        return self._alerting.step(
            key, log, window, lambda: miner or self._build(log, self._settings).miner, events
        )

    def _refuse_late(self, key: Key, move: Move) -> None:
        """What is late for the overall window is set aside once, by its own key's."""
        if move.late and not (key is None and self._config.input.key):
            keys = None if key is None else [key] * len(move.late)
            self._refused.append(Refused("late", replace(move.late, keys=keys)))

    def _is_due(self, key: Key, log: KeyLog, move: Move) -> bool:
        """Whether a step is a slide even if it changes no result."""
        return move.counted or not log.cuts or self._config.publishes_every_interval(key)

    def _size(self, log: KeyLog, size: WindowSize) -> WindowSize:
        """A miner is not told of every empty batch of a long landmark window."""
        if self._config.window.landmark and self._config.batch.period_ms:
            return size._replace(batches=self._batching.batches(log))
        return size

    def _publish(
        self,
        key: Key,
        log: KeyLog,
        before: Result | None,
        slide: Slide,
        trigger: Trigger,
        from_empty: bool,
    ) -> KeyedSlide:
        cursor = log.cursor
        cursor.slide += 1
        stamp = key, cursor.slide, self._size(log, slide.window)
        keyed = KeyedSlide(*stamp, cursor.start_ms, cursor.end_ms, slide, trigger, from_empty)
        if self._writes_rows:
            keyed.before = before
        return keyed

    def _build(self, log: KeyLog, settings: Settings) -> HeldMiner:
        """Mines the window as it stands, so that the next changes are against that."""
        miner = Miner.of(settings.model, settings.criteria, settings.has_values)
        return HeldMiner(miner, fill(miner, log, self._batching).mine() if log.cuts else _NOTHING)

    def _check_memory(self, log: KeyLog, miner: Miner) -> None:
        """A full window takes no more. The only one stops the job, rather than refuse all input."""
        limit_mb = self._config.window.max_memory_mb
        log.cursor.is_full = log.held_bytes + miner.held_bytes > limit_mb << 20
        if log.cursor.is_full and not self._config.input.key:
            raise LimitError(
                f"the landmark window has reached max_memory_mb = {limit_mb}; "
                "raise it, or set reset_every"
            )


_NOTHING = Result(EMPTY, {})


def _sizes_of(result: Result) -> Sizes:
    get = result.outputs.get
    lengths = len(get("frequent", ())), len(get("closed", ())), len(get("rules", ()))
    return Sizes(result.window.transactions, *lengths)


def _frame(result: Result) -> list[object]:
    """What records say beside their lists."""
    outputs = [result.outputs[name] for name in _LISTED_OUTPUTS if name in result.outputs]
    return [result.window, *((each.threshold, each.truncated) for each in outputs)]


def _differ(before: Result, after: Slide) -> bool:
    """Whether any output lists anything else."""
    has_others = (before.outputs.keys() ^ after.outputs.keys()) - {"changes"}
    if has_others or any(after.outputs.get("changes", ())):
        return True
    restated = after.outputs.keys() & {"frequent", "rules", "recommendations"}
    pairs = [(before.outputs[name], after.outputs[name]) for name in restated]
    return any(
        len(old) != len(new) or set(map(astuple, old)) != set(map(astuple, new))
        for old, new in pairs
    )
