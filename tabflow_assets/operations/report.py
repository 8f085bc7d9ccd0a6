"""All that a run did, and its JSON form."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date

from tabflow_assets.assets.datasource.state import RefreshOutcome
from tabflow_assets.core.partitions import DayKey, day_label
from tabflow_assets.operations.outcome import Outcome, TableOutcome

Message = tuple[str | None, str | None, str]
"""The name and the day's label that it is about, and the text."""

_MOST_MESSAGES_EACH = 20


@dataclass
class RunReport:
    tables: dict[str, TableOutcome] = field(default_factory=dict)
    datasources: dict[str, RefreshOutcome] = field(default_factory=dict)
    exports: dict[str, Outcome] = field(default_factory=dict)
    extractions: dict[str, Outcome] = field(default_factory=dict)
    general_warnings: list[tuple[str | None, str]] = field(default_factory=list)
    general_errors: list[str] = field(default_factory=list)

    @property
    def outcomes(self) -> list[Outcome]:
        return [*self.extractions.values(), *self.tables.values(), *self.exports.values()]

    @property
    def warnings(self) -> list[Message]:
        return [
            *((name, None, text) for name, text in self.general_warnings),
            *(
                (outcome.name, str(day) if day else None, text)
                for outcome in self.outcomes
                for day, text in outcome.warnings
            ),
            *((d.name, None, text) for d in self.datasources.values() for text in d.warnings),
        ]

    @property
    def errors(self) -> list[Message]:
        return [
            *((o.name, None, o.error) for o in self.outcomes if o.error),
            *(
                (outcome.name, day_label(day), outcome.failed[day])
                for outcome in self.outcomes
                for day in _in_order(outcome.failed)
            ),
            *((d.name, None, d.message) for d in self.datasources.values() if d.status == "failed"),
            *((None, None, text) for text in self.general_errors),
        ]

    def followed_by(self, later: "RunReport") -> "RunReport":
        """The later run's report, with the tables that this one worked on."""
        worked_on = {n: o for n, o in self.tables.items() if o.written or o.failed or o.error}
        errors = [*later.general_errors, *self.general_errors]
        return replace(later, tables=later.tables | worked_on, general_errors=errors)

    def to_json(self) -> dict[str, object]:
        return {
            "tables": {name: _days(outcome) for name, outcome in self.tables.items()},
            "datasources": {name: _refresh(outcome) for name, outcome in self.datasources.items()},
            "exports": {name: _days(outcome) for name, outcome in self.exports.items()},
            "extractions": {name: _days(outcome) for name, outcome in self.extractions.items()},
            "warnings": [{"table": n, "day": day, "message": m} for n, day, m in self.warnings],
            "errors": [{"name": n, "day": day, "message": m} for n, day, m in self.errors],
        }


def worded(messages: Iterable[Message], where_the_rest_is: str = "--json lists") -> Iterator[str]:
    """The first few messages about each thing, each led by what it is about."""
    seen: Counter[str | None] = Counter()
    for name, day, text in messages:
        seen[name] += 1
        if seen[name] <= _MOST_MESSAGES_EACH:
            subject = " ".join(part for part in (name, day) if part and part != "all")
            yield text if text.startswith(subject) else f"{subject}: {text}"
    for name, total in seen.items():
        if total > _MOST_MESSAGES_EACH:
            yield f"{name}: and {total - _MOST_MESSAGES_EACH} more, which {where_the_rest_is}."


def _in_order(days: Iterable[DayKey]) -> list[DayKey]:
    return sorted(days, key=lambda day: day or date.min)


def _days(outcome: Outcome) -> dict[str, list[str]]:
    groups: dict[str, Iterable[DayKey]] = {
        "built": outcome.written,
        "failed": outcome.failed,
        "waiting": outcome.waiting,
        "frozen": outcome.frozen,
    }
    return {key: list(map(day_label, _in_order(days))) for key, days in groups.items()}


def _refresh(outcome: RefreshOutcome) -> dict[str, object]:
    entry: dict[str, object] = {"status": outcome.status, "attempts": outcome.attempts}
    return entry | {"simulated": True} if outcome.simulated else entry
