"""What the latest batches lead one to expect: the baseline of a first day, and of count batches."""

import numpy as np

from streamjobs.mining.native.jit import Floats, Int64s, kernel


@kernel
def before(counts: Floats, spans: Int64s) -> Floats:
    """From counts by set and age, the totals of the batches that are older than each span."""
    totals = np.zeros((len(counts), len(spans)))
    for row in range(len(counts)):
        for column, span in enumerate(spans):
            for age in range(span, counts.shape[1]):
                totals[row, column] += counts[row, age]
    return totals


@kernel
def during(counts: Floats, spans: Int64s) -> Floats:
    """The totals of each span of the newest batches."""
    totals = np.zeros((len(counts), len(spans)))
    for row in range(len(counts)):
        for column, span in enumerate(spans):
            for age in range(min(span, counts.shape[1])):
                totals[row, column] += counts[row, age]
    return totals


@kernel
def dispersions(counts: Floats, exposures: Floats, spans: Int64s) -> Floats:
    """Variance over mean before each span, of counts that should follow their exposures.

    There is one row of exposures, or one for each set.
    """
    result = np.ones((len(counts), len(spans)))
    for row in range(len(counts)):
        own, exposure = counts[row], exposures[min(row, len(exposures) - 1)]
        for column, span in enumerate(spans):
            count, batches = own[span:].sum(), len(own) - span
            if count <= 0 or batches < 2:
                continue
            rate, squares, run, run_squares = count / exposure[span:].sum(), 0.0, 0.0, 0.0
            for age in range(span, len(own)):
                residual = own[age] - rate * exposure[age]
                run += residual
                if age >= 2 * span:
                    run -= own[age - span] - rate * exposure[age - span]
                squares, run_squares = squares + residual**2, run_squares + run**2 / span
            spread = max(squares, run_squares) / count * batches / (batches - 1)
            result[row, column] = max(spread, 1.0)
    return result
