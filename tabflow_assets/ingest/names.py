"""Which declared column a header or a key means, and what to say when it means none."""

import json
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from tabflow_assets.core.errors import count, did_you_mean
from tabflow_assets.core.load import Load
from tabflow_assets.core.schema import Column, Schema, schema_to_json, walk_columns
from tabflow_assets.core.table import Table
from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.values.guess import column_name, guess_column
from tabflow_assets.ingest.values.spelling import Spelling

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
_MOST_NAMED = 20
_NOT_SHOWN = "(not shown, since it may be personal)"


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for names that differ in case, width, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name.translate(_INVISIBLE)).casefold().split())


class Names:
    def __init__(self, table: Table, load: Load | None, warn: Callable[[str], None]) -> None:
        self._table = table
        self._load = load
        self._warn = warn
        self._left_out: set[str] = set()
        self._fields: dict[str, Schema] = {"": table.schema}
        self._fields |= {f"{path}.": column.fields for path, column in walk_columns(table.schema)}
        self._known = {
            prefix: {folded(field.name): field for field in fields}
            for prefix, fields in self._fields.items()
        }
        top = self._known[""]
        renamed = load.columns.items() if load else ()
        top |= {folded(name): top[folded(to)] for name, to in renamed if folded(to) in top}

    def find(self, name: str, prefix: str = "") -> Column | None:
        """The prefix is the dotted path of the record that holds it, with a final dot."""
        return self._known[prefix].get(folded(name))

    def shown(self, name: str) -> str:
        """A name that comes from the data, for a message. It may itself be a personal value."""
        is_declared = any(folded(name) in fields for fields in self._known.values())
        return quoted(name) if is_declared or not self._table.personal else _NOT_SHOWN

    def match(
        self,
        names: Sequence[str],
        samples: Callable[[int], Sequence[object]],
        spelling: Spelling,
        prefix: str = "",
    ) -> dict[str, int]:
        """Each declared column that is present, with the position of its name."""
        positions: dict[str, int] = {}
        unknown = []
        for position, name in enumerate(names):
            column = self.find(name, prefix)
            if column is None:
                unknown.append(position)
            elif positions.setdefault(column.name, position) != position:
                raise Fault(
                    f"It is given twice, as {quoted(names[positions[column.name]])} and "
                    f"{quoted(name)}, so it is not known which to load.",
                    "Remove or rename one of them.",
                    column=prefix + column.name,
                    rejectable=False,
                )
        if unknown and not self.drops_unknown:
            drafts = [
                guess_column(names[at], samples(at), spelling) for at in unknown[:_MOST_NAMED]
            ]
            absent = [field.name for field in self._fields[prefix] if field.name not in positions]
            if self._table.personal:
                raise self._undeclared_by_position(drafts[0], unknown, absent, prefix)
            raise self._undeclared(drafts, absent, prefix)
        for position in unknown:
            self.drop(names[position], prefix, position)
        return positions

    @property
    def drops_unknown(self) -> bool:
        return self._load is not None and self._load.unknown_columns == "warn"

    def drop(self, name: str, prefix: str = "", position: int | None = None) -> None:
        """Warns that an undeclared name from the data was left out."""
        if not self._table.personal:
            self.leave_out(prefix + name)
        elif position is None:
            self._warn_left_out(f"a key {_NOT_SHOWN}")
        else:
            self.leave_out(f"{prefix}number {position + 1}")

    def leave_out(self, label: str) -> None:
        """As `drop`, for a label that is safe to show."""
        self._warn_left_out(f"column {quoted(label)}")

    def _warn_left_out(self, subject: str) -> None:
        if subject not in self._left_out and len(self._left_out) < _MOST_NAMED:
            self._left_out.add(subject)
            self._warn(
                f"{subject} is not declared in {self._table.schema_file}, so it was left out."
            )

    def _undeclared_by_position(
        self, first: Column, unknown: Sequence[int], absent: list[str], prefix: str
    ) -> Fault:
        table, kind = self._table, "field" if prefix else "column"
        others = f", nor {count(len(unknown) - 1, 'other')}" if len(unknown) > 1 else ""
        where = f'the fields of "{prefix[:-1]}" in ' if prefix else ""
        fix = f"To keep it, add it to {where}{table.schema_file}. Its values fit {first.type}."
        advice = self._settings_advice([], [], can_rename=not prefix) if self._load else []
        return Fault(
            f"{table.name} does not declare {kind} number {unknown[0] + 1}{others}. Names are not "
            f"shown, since they may be personal values.{did_you_mean(first.name, absent)}",
            "\n".join([fix, *advice]),
            column=prefix[:-1] or None,
            rejectable=False,
        )

    def _undeclared(self, drafts: list[Column], absent: list[str], prefix: str) -> Fault:
        table, first = self._table, drafts[0].name
        others = ", ".join(quoted(draft.name) for draft in drafts[1:])
        cause = f"{table.name} does not declare this column{f', nor {others}' if others else ''}."
        plain = [
            replace(draft, name=column_name(draft.name) or f"column_{number}")
            for number, draft in enumerate(drafts, len(self._fields[prefix]) + 1)
        ]
        where = f'the fields of "{prefix[:-1]}" in ' if prefix else ""
        fix = [f"To keep it, add to {where}{table.schema_file}:"]
        fix += [f"  {json.dumps(entry)}," for entry in schema_to_json(tuple(plain))]
        if self._load is not None:
            fix += self._settings_advice(drafts, plain, can_rename=not prefix)
        return Fault(
            cause + did_you_mean(first, absent),
            "\n".join(fix),
            column=prefix + first,
            rejectable=False,
        )

    def _settings_advice(
        self, drafts: list[Column], plain: list[Column], *, can_rename: bool
    ) -> list[str]:
        settings = self._table.file(".yaml")
        renames = ", ".join(
            f"{quoted(draft.name)}: {column.name}"
            for draft, column in zip(drafts, plain, strict=True)
            if folded(draft.name) != folded(column.name)
        )
        advice = []
        if can_rename and renames:
            advice.append(f"and to load.columns in {settings}: {{{renames}}}")
        if can_rename:
            advice.append("If it is a declared column under another name, map it in load.columns.")
        return [*advice, f"To load without it, set load.unknown_columns to warn in {settings}."]
