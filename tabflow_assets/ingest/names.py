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
            drafts = {
                at: guess_column(names[at], samples(at), spelling) for at in unknown[:_MOST_NAMED]
            }
            absent = [field.name for field in self._fields[prefix] if field.name not in positions]
            raise self._undeclared(drafts, len(unknown), absent, prefix)
        for position in unknown:
            self.drop(names[position], prefix, position)
        return positions

    @property
    def drops_unknown(self) -> bool:
        return self._load is not None and self._load.unknown_columns == "warn"

    def drop(self, name: str, prefix: str = "", position: int | None = None) -> None:
        """Warns that an undeclared name from the data, which may be personal, was left out."""
        if self._table.personal and position is not None:
            name = f"number {position + 1}"
        is_hidden = self._table.personal and position is None
        subject = f"a key {_NOT_SHOWN}" if is_hidden else f"column {quoted(prefix + name)}"
        if subject not in self._left_out and len(self._left_out) < _MOST_NAMED:
            self._left_out.add(subject)
            self._warn(
                f"{subject} is not declared in {self._table.schema_file}, so it was left out."
            )

    def _undeclared(
        self, drafts: dict[int, Column], total: int, absent: list[str], prefix: str
    ) -> Fault:
        table, settings = self._table, self._table.file(".yaml")
        (position, first), *others = drafts.items()
        where = (f'the fields of "{prefix[:-1]}" in ' if prefix else "") + table.schema_file
        if table.personal:
            nor = f", nor {count(total - 1, 'other')}" if others else ""
            what = f"{'field' if prefix else 'column'} number {position + 1}{nor}. Names are not "
            what += "shown, since they may be personal values"
            fix = [f"To keep it, add it to {where}. Its values fit {first.type}."]
        else:
            nor = ", ".join(quoted(draft.name) for _, draft in others)
            what = f"this column, nor {nor}" if others else "this column"
            plain = {
                draft.name: replace(draft, name=column_name(draft.name) or f"column_{number}")
                for number, draft in enumerate(drafts.values(), len(self._fields[prefix]) + 1)
            }
            fix = [f"To keep it, add to {where}:"]
            fix += [f"  {json.dumps(entry)}," for entry in schema_to_json(tuple(plain.values()))]
            renames = [
                f"{quoted(n)}: {c.name}" for n, c in plain.items() if folded(n) != folded(c.name)
            ]
            if renames and self._load and not prefix:
                fix.append(f"and to load.columns in {settings}: {{{', '.join(renames)}}}")
        if self._load and not prefix:
            fix.append("If it is a declared column under another name, map it in load.columns.")
        if self._load:
            fix.append(f"To load without it, set load.unknown_columns to warn in {settings}.")
        return Fault(
            f"{table.name} does not declare {what}.{did_you_mean(first.name, absent)}",
            "\n".join(fix),
            column=(prefix[:-1] or None) if table.personal else prefix + first.name,
            rejectable=False,
        )
