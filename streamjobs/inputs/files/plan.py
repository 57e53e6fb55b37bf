"""How one file is read: what its settings and its first records say, and what was noticed."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamjobs.config import InputConfig, several
from streamjobs.errors import InputError
from streamjobs.inputs.fields.columns import Column
from streamjobs.inputs.fields.paths import FieldPath
from streamjobs.inputs.fields.shape import Shape
from streamjobs.inputs.fields.values import as_number, folded, listed
from streamjobs.inputs.files.blocks import ColumnBlock, FileOptions, find_column
from streamjobs.inputs.frames import transactions
from streamjobs.inputs.layouts import (
    MARKS,
    Guess,
    Sample,
    as_mark,
    guess_layout,
    guess_time,
    layout_of,
    time_fields,
)
from streamjobs.mining.store.tidying import tidy


class FilePlan:
    """`whole` also reads the fields that the settings do not use, and adds none to those."""

    finds_time = False  # whether a field that holds times becomes the event time

    def __init__(
        self, settings: InputConfig, options: FileOptions | None = None, *, whole: bool = False
    ) -> None:
        self.shape, self.options, self.whole = Shape(settings), options or FileOptions(), whole
        self.guess = Guess(layout_of(settings), {})
        self.notes: list[str] = []
        self.transactions = 0  # so far

    @property
    def needs_sample(self) -> bool:
        return self._is_open or self.finds_time

    @property
    def _is_open(self) -> bool:
        """Whether the settings leave it to the file where the items are."""
        settings = self.shape.settings
        is_unnamed = settings.items_path == "items" and not settings.attributes
        return is_unnamed or self.options.layout not in (None, layout_of(settings))

    @property
    def paths(self) -> list[FieldPath]:
        """Those that the file must have."""
        own = [path for path in self.shape.paths.values() if path is not self.shape.items]
        items = map(FieldPath, self.guess.spread) if self.guess.spread else [self.shape.items]
        return [*own, *filter(None, items)]

    @property
    def needs_columns(self) -> bool:
        """Whether the settings ask for more than bare baskets have."""
        return list(self.shape.paths) != ["items"] or self.options.layout not in (None, "baskets")

    @property
    def needs_sorting(self) -> bool:
        return bool(self.shape.time or self.shape.order)

    @property
    def has_ragged_rows(self) -> bool:
        return bool(self.guess.spread) and self.guess.layout == "baskets"

    @property
    def flags(self) -> str:
        """The flags that would say what was guessed."""
        return " ".join(
            f"--{name.replace('_', '-')} {shlex.quote(','.join(_paths(value)))}"
            for name, value in self.guess.fields.items()
        )

    def settle(self, sample: Sample) -> None:
        """Completes the settings from the first records."""
        settings, layout = self.shape.settings, self.options.layout
        if self._is_open and (layout or list not in map(type, sample.get("items", ()))):
            if layout and (
                settings.attributes or (layout != "long" and settings.items_path != "items")
            ):
                raise InputError(f"--layout {layout} does not go with the fields that are named")
            used = [path.text for path in self.shape.paths.values() if path is not self.shape.items]
            self.guess = guess_layout(sample, settings, used, layout)
        fields = dict(self.guess.fields)
        if self.finds_time and not settings.time:
            fields["time"] = guess_time(sample, settings) or None
            if not fields["time"] and (dates := time_fields(sample)):
                self.notes.append(f"To batch by {listed(dates)}, give --time and --time-format.")
        known = dict(settings) | {"items": settings.items_path}
        changes = {name: value for name, value in fields.items() if value != known[name]}
        if self.whole and folded(changes.get("items", "")) == "items":
            del changes["items"]
        self.guess = self.guess._replace(fields=changes)
        if self.whole and changes:
            raise InputError(f"its fields are not the job's; it looks as if it needs {self.flags}")
        if changes:
            given = {name: known[name] for name in settings.model_fields_set - {"items"}}
            given["items"] = None if "attributes" in changes else settings.items
            self.shape = Shape(InputConfig.model_validate(given | changes))
        if left_out := [name for name in self.guess.left_out if name not in self.shape.paths]:
            self.notes.append(f"These fields are left out: {listed(left_out)}.")

    def places(self, header: Sequence[str], is_nested: bool = False) -> dict[str, int]:
        """The column of each path. In a nested table, it may be the one that the path starts in."""
        places = {}
        for path in self.paths:
            is_quoted = '"' in path.text and path.text not in header and not is_nested
            for name in (path.text, path.head)[: 1 + is_nested]:
                if (place := find_column(path.label if is_quoted else name, header)) is not None:
                    places[name] = place
                    break
            else:
                if path.text not in self.shape.settings.optional:
                    advice = ". If it has no header, --no-header numbers them from 1"
                    raise InputError(
                        f"there is no column {path.text!r}; the columns are {listed(header)}"
                        + advice * path.text.isdigit()
                    )
        if not self.whole:
            return places
        others = (place for place in range(len(header)) if place not in places.values())
        return {header[place]: place for place in others if header[place]} | places

    def block(
        self, columns: dict[str, Column], numbers: Sequence[int], unit: str = "line"
    ) -> ColumnBlock:
        """With the columns that the items are spread over, if any, made into one."""
        block, spread = ColumnBlock(self.shape, columns, numbers, unit), self.guess.spread
        if not spread:
            return block
        paths = list(map(FieldPath, spread))
        if self.guess.layout == "one-hot":
            names = [path.text if path.text in columns else path.label for path in paths]
            marks = np.column_stack([self._marks(block, path) for path in paths])
            baskets = transactions(marks, items=names)
        else:
            cells = zip(*(block.column(path).tolist() for path in paths), strict=True)
            baskets = [[cell for cell in row if cell is not None] for row in cells]
        others = {name: column for name, column in columns.items() if name not in spread}
        return ColumnBlock(self.shape, others | {"items": Column(baskets)}, numbers, unit)

    def _marks(self, block: ColumnBlock, path: FieldPath) -> Any:
        def is_there(value: Any) -> bool:
            if (value := tidy(value)) is None or value is path.when_absent:
                return False
            mark = MARKS.get(as_mark(value))
            return as_number(value, self.shape.settings.decimal_comma) > 0 if mark is None else mark

        marks = block.column(path).map(is_there, False)
        for record, fault in marks.faults_by_record().items():
            raise InputError(
                f"{block.place(record)}: the one-hot column {path.text!r} {fault}. "
                "If the columns are categories, give --layout attributes"
            )
        return marks.array(bool)


def _paths(value: Any) -> list[str]:
    names = value if isinstance(value, list) else several(value)
    return [f'"{name}"' if "," in name and len(name) > 1 else name for name in names]
