"""Labels that are spread over several columns, such as a state of `north` and `east`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ibe_opt.arrays import Ints
from ibe_opt.data import arrow
from ibe_opt.data.numbers import Notation
from ibe_opt.data.opening import Opened
from ibe_opt.data.table import SEPARATOR, Table
from ibe_opt.parts import spelling


def with_joined(opened: Opened, parts: Mapping[str, Sequence[int]], notation: Notation | None) -> Opened:
    """`opened` with a further column for each of `parts`, which joins the cells at those positions."""
    width, groups = len(opened.header), list(parts.values())

    def fetch(wanted: Sequence[int], whole: bool) -> list[arrow.Column]:
        needed = sorted({at for place in wanted for at in ([place] if place < width else groups[place - width])})
        cells = dict(zip(needed, opened.fetch(needed, whole), strict=True))

        def joined(places: Sequence[int]) -> arrow.Column:
            columns = {opened.header[at]: arrow.plain(cells[at]) for at in places}
            return _joined(Table(opened.name, columns, opened.locate, notation))

        return [cells[place] if place < width else joined(groups[place - width]) for place in wanted]

    headers = [SEPARATOR.join(opened.header[at] for at in places) for places in groups]
    return replace(opened, header=[*opened.header, *headers], fetch=fetch)


def _joined(table: Table) -> arrow.Column:
    """Empty where any part is."""
    codes: Ints = np.zeros(len(table), dtype=np.int32)
    labels: list[list[str]] = [[]]
    for name in table.cells:
        coded = table.coded(name)
        advice = f"{SEPARATOR!r} joins the parts of a label, so no part may hold it. Replace it."
        table.refuse(name, coded.having([SEPARATOR in text for text in coded.texts]), advice)
        # A column with gaps is often written as 3.0, where its twin for the next state has 3.
        texts = [spelling.without_point(text) for text in coded.texts]
        codes, seen = arrow.encoded(pa.array(codes.astype(np.int64) * len(texts) + coded.codes))
        labels = [[*labels[key // len(texts)], texts[key % len(texts)]] for key in seen.to_pylist()]
    joined = [SEPARATOR.join(label) if all(label) else "" for label in labels]
    return arrow.taken(
        pa.array(joined if table.notation is None else map(spelling.escaped, joined), pa.string()), codes
    )
