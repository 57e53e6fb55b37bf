"""The earliest and latest event time in a sliding window, in constant time a slide."""

from collections import deque


class Span:
    """Keeps only the batches that could still become an extreme, in order of age."""

    def __init__(self) -> None:
        self._slides = 0
        self._firsts: deque[tuple[int, int]] = deque()  # (slide, time)
        self._lasts: deque[tuple[int, int]] = deque()  # (slide, -time)

    def slide(self, first_ms: int, last_ms: int, batches: int) -> tuple[int, int]:
        """Add a batch, and return the span of the newest `batches`."""
        self._slides += 1
        for candidates, value in ((self._firsts, first_ms), (self._lasts, -last_ms)):
            while candidates and candidates[-1][1] >= value:
                candidates.pop()
            candidates.append((self._slides, value))
            while candidates[0][0] <= self._slides - batches:
                candidates.popleft()
        return self._firsts[0][1], -self._lasts[0][1]
