"""How the digest of a day's rows and the spans of its event times are put together."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from tabflow_assets.model.records import Measures, Span, digest_of
from tabflow_assets.model.schema import Column, ColumnType, Schema, walk_columns

SECONDS_OF_A_DAY = 86_400
# No day fits in a shorter gap, so closing one never makes a span touch another day.
_SHORTEST_DAY = 23 * 3600
_MOST_SPANS = 64


def in_digest_order(schema: Schema) -> list[Column]:
    """The columns by name, since their order in the schema changes no row."""
    return sorted(schema, key=lambda column: column.name.lower())


def columns_at(schema: Schema, paths: Iterable[str]) -> dict[str, Column]:
    """The columns and nested fields with these dotted paths."""
    wanted = set(paths)
    return {path: column for path, column in walk_columns(schema) if path in wanted}


class Tally:
    """Adds up the measures of one day from groups of its rows."""

    def __init__(self, schema: Schema, event_columns: Sequence[str]) -> None:
        self._shape = [f"{c.name.lower()} {c.sql_type}" for c in in_digest_order(schema)]
        self._columns = columns_at(schema, event_columns)
        self._spans: dict[str, set[Span]] = {path: set() for path in event_columns}
        self._count = self._hashes = 0

    def add(self, count: int, hashes: int, *extremes: int | None) -> None:
        """`hashes` is the sum of the rows' hashes. Each event column has a least and a greatest."""
        self._count += count
        self._hashes += hashes
        for path, first, last in zip(self._columns, extremes[::2], extremes[1::2], strict=True):
            if first is not None and last is not None:
                self._spans[path].add((first, last))

    def measures(self) -> Measures:
        spans = {path: self._merged(path, own) for path, own in self._spans.items()}
        content = digest_of([*self._shape, str(self._count), str(self._hashes)])
        return Measures(self._count, content, spans)

    def _merged(self, path: str, spans: set[Span]) -> tuple[Span, ...]:
        if not spans:
            return ()
        is_date = self._columns[path].type is ColumnType.DATE
        closed = SECONDS_OF_A_DAY if is_date else _SHORTEST_DAY - 1
        merged: list[Span] = []
        for first, last in sorted(spans):
            if merged and first - merged[-1][1] <= closed:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            else:
                merged.append((first, last))
        # A record stays small: beyond the limit the narrowest gaps close, which only over-reads.
        gaps = [(before[1], after[0]) for before, after in pairwise(merged)]
        widest = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: _MOST_SPANS - 1])
        ends = [merged[0][0], *(end for gap in widest for end in gap), merged[-1][1]]
        return tuple(zip(ends[::2], ends[1::2], strict=True))
