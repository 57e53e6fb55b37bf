"""Parquet files, and Arrow's arrays as columns."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from streamjobs.errors import InputError
from streamjobs.inputs.fields.columns import Column
from streamjobs.inputs.files.blocks import Block
from streamjobs.inputs.files.plan import FilePlan
from streamjobs.inputs.layouts import SAMPLE_RECORDS, sample_of

BLOCK_ROWS = 65_536


def dictionary_column(array: Any) -> Column:
    codes: Any = np.from_dlpack(array.indices)  # `to_numpy` would import pandas
    return Column(array.dictionary.to_pylist(), codes)


def read_parquet(stream: BinaryIO, plan: FilePlan) -> Iterator[Block]:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(stream)
        header = file.schema_arrow.names
        if plan.needs_sample:
            for first in islice(file.iter_batches(SAMPLE_RECORDS), 1):
                columns = [_column(array).tolist() for array in first.columns]
                rows = zip(*columns, strict=True)
                plan.settle(sample_of([dict(zip(header, row, strict=True)) for row in rows]))
        sources = {
            name: header[place] for name, place in plan.places(header, is_nested=True).items()
        }
        start = 1
        for batch in file.iter_batches(BLOCK_ROWS, columns=list(set(sources.values()))):
            named = {name: _column(batch[source]) for name, source in sources.items()}
            yield plan.block(named, range(start, start + len(batch)), "row")
            start += len(batch)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"it is not readable as Parquet: {error}") from None


def _column(array: Any) -> Column:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_timestamp(array.type):  # Python's own times end at microseconds
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    if pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType):
        return Column(array.to_pylist(maps_as_pydicts="lossy"))
    return dictionary_column(array.dictionary_encode(null_encoding="encode"))
