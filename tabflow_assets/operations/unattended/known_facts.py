"""What a long-lived process knows of files and records, kept true at a bounded cost."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from tabflow_assets.core.errors import Outage
from tabflow_assets.core.files import Arrival
from tabflow_assets.core.partitions import DayKey, day_at
from tabflow_assets.core.records import Records
from tabflow_assets.core.table import Table
from tabflow_assets.operations.look import look_at_files, look_at_records
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.unattended.rota import Rota
from tabflow_assets.planning.facts import Facts

RECENT = timedelta(days=2)
"""How far before today the days go that are looked at on every tick."""

_SWEEP_SECONDS = 0.15
_AUDIT_SECONDS = 0.02
_AUDIT_DAYS = 2000
_LISTINGS_AT_ONCE = 8


def recent_days(table: Table, now: datetime) -> list[DayKey]:
    if table.partition is None:
        return [None]
    return list(
        table.partition.begun(now).clipped(day_at(now, table.partition.zone) - RECENT, None)
    )


class KnownFacts:
    def __init__(self, session: Session) -> None:
        self._session = session
        tables = self._tables = session.project.tables
        self._observed = frozenset(n for n in tables if session.project.is_external(tables[n]))
        self._loaded = {n for n in tables if tables[n].settings.load} - self._observed
        self._records: dict[str, Records] = {}
        self._arrivals: dict[str, dict[DayKey, Arrival]] = {}
        self._unreachable: dict[str, str] = {}
        self._changed: set[str] = set()
        self._sweep = Rota(sorted(self._loaded | self._observed), _SWEEP_SECONDS)
        self._audit = Rota([name for name in tables if name not in self._observed], _AUDIT_SECONDS)

    def update(self, touched: Collection[str]) -> tuple[Facts, set[str], set[str]]:
        """Also gives the tables whose facts changed, and those whose turn it is to be re-planned.

        `touched` names what a run may have written. Other writes are found by the audit.
        """
        now = self._session.now()
        self._changed = set()
        self._read_records([n for n in self._tables if n in touched or n not in self._records])
        audited = self._audit_some(now)
        # Old files beside new records would look like a change.
        whole = self._loaded & {*touched, *self._changed, *self._unreachable}
        self._list({name: self._tables[name].day_keys(now) for name in whole})
        for name in self._sweep.round():
            if name in self._observed:
                self._read_records([name])
            elif name not in whole:
                self._list_table(name, self._tables[name].day_keys(now))
            whole.add(name)
        self._list({name: recent_days(self._tables[name], now) for name in self._loaded - whole})
        failures = self._session.failures.all()
        records, unreachable = dict(self._records), dict(self._unreachable)
        facts = Facts(now, records, self._arrivals, failures, unreachable)
        return facts, self._changed, audited

    def _audit_some(self, now: datetime) -> set[str]:
        audited, days = set(), 0
        for name in self._audit.round():
            self._read_records([name])
            audited.add(name)
            # Planning them costs more than reading them, and grows with their days.
            days += len(self._tables[name].day_keys(now))
            if days > _AUDIT_DAYS:
                break
        return audited

    def _read_records(self, names: Sequence[str]) -> None:
        found = look_at_records(self._session, names)
        self._changed.update(name for name in found if found[name] != self._records.get(name))
        self._records.update(found)

    def _list(self, days: dict[str, list[DayKey]]) -> None:
        roots = self._session.project.environment.storage.values()
        remote = any("://" in location for location in roots)
        with ThreadPoolExecutor(_LISTINGS_AT_ONCE) as pool:
            list((pool.map if remote else map)(self._list_table, days, days.values()))

    def _list_table(self, name: str, days: Sequence[DayKey]) -> None:
        if not days:
            return
        try:
            found = look_at_files(self._session, self._tables[name], days)
        except Outage as outage:
            self._unreachable[name] = str(outage)
            if self._arrivals.pop(name, None):
                self._changed.add(name)
            return
        self._unreachable.pop(name, None)
        known = self._arrivals.setdefault(name, {})
        if any(known.get(day) != arrival for day, arrival in found.items()):
            known.update(found)
            self._changed.add(name)
