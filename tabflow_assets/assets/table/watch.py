"""Counts a table's newly complete days, and finds what its watches have to say of them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import cast

from tabflow_assets.assets.table.checks import CustomCheck, custom_description, project_for_checks
from tabflow_assets.assets.table.drift import Drift, DriftReview, review_whole
from tabflow_assets.assets.table.profiles import MOST_VALUES, Profile, Profiles, group_of
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import Records, digest_of
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import custom_name
from tabflow_assets.engine.asset import Step
from tabflow_assets.engine.results import CheckResult, Notice
from tabflow_assets.engine.session import Session
from tabflow_assets.project.personal import PersonalValues
from tabflow_assets.sql.expressions import day_of_row, on_days
from tabflow_assets.sql.quoting import quote_name

_PREFIX = "watch_"
_DESCRIPTIONS = {
    "new_values": "These columns hold no value that earlier days lacked: {}.",
    "volume_by": "Each value of these columns has its usual rows for the weekday: {}.",
    "nulls": "These columns are NULL no more often than usual: {}.",
}
Counts = dict[PartitionKey, tuple[str, Profile | None]]
"""By day: its stamp, and its profile unless counting failed."""


def watch_descriptions(table: Table) -> dict[str, str]:
    """What each of its watches promises, by its name among the table's checks."""
    watch = table.settings.watch
    texts = {
        name: text.format(", ".join(getattr(watch, name))) for name, text in _DESCRIPTIONS.items()
    }
    texts["lateness"] = "Files come no later than they used to."
    texts |= {custom_name(name): custom_description(sql) for name, sql in watch.custom.items()}
    return {_PREFIX + name: texts[name] for name in watch.names}


def watch_stamps(
    personal: PersonalValues, table: Table, records: Records
) -> dict[PartitionKey, str]:
    """For each complete day, a text that changes when it must be watched again."""
    return _stamps(personal.as_noted(table, records.values()), records)


def run_watches(step: Step, table: Table) -> None:
    """Warns once of what the watches find in the days that they have not seen."""
    if not table.settings.watch.names:
        return
    session, records = step.session, step.session.catalog.records(table.name)
    findings, counts = _findings(session, table, records)
    if not counts:
        return
    profiles = Profiles(session.state)
    first: dict[str, Drift] = {}
    for finding in findings:
        first.setdefault(finding.subject, finding)
    found = {subject: Notice(each.day, each.message) for subject, each in first.items()}
    earlier = _complete_before(table, records, profiles.since(session.now()))
    # A state store that was lost has warned of those.
    old = {f.subject: found[f.subject] for f in findings if f.day in earlier}
    session.notifications.add(table.name, old, at=None)
    known = session.notifications.subjects([table.name]).get(table.name, ())
    new = {subject: notice for subject, notice in found.items() if subject not in known}
    step.notify(new)
    # Only now, so that a kill cannot lose a finding.
    profiles.put(table.name, counts)
    for watch in table.settings.watch.names:
        own = [notice for subject, notice in new.items() if first[subject].watch == watch]
        step.result.checks[_PREFIX + watch] = CheckResult(own, only_warns=True)


def _complete_before(table: Table, records: Records, time: datetime) -> set[PartitionKey]:
    days = table.partitioning
    return {day for day, r in records.items() if r.built_at < time and days.has_ended(day, time)}


def _findings(session: Session, table: Table, records: Records) -> tuple[list[Drift], Counts]:
    """What is amiss in the days that are new to the watches, and those days' counts."""
    table = session.personal_values().as_noted(table, records.values())
    stamps, known = _stamps(table, records), Profiles(session.state).of(table.name)
    days = [day for day, stamp in stamps.items() if day not in known or known[day][0] != stamp]
    if not days:
        return [], {}
    try:
        counted = _count(session, table, {day: records[day] for day in days})
        findings = list(_custom_findings(session, table, days, records))
    except TabflowError as error:
        message = f"Its watches could not run, and will when it is next built: {error}"
        subject = f"unwatched {digest_of(stamps[day] for day in days)}"
        failures = [Drift(name, subject, WHOLE, message) for name in table.settings.watch.names]
        return failures, {day: (stamps[day], None) for day in days}
    profiles = {day: profile for day, (_, profile) in known.items() if day in stamps}
    if not table.partitioning:
        findings += review_whole(table, counted[WHOLE], profiles.get(WHOLE))
    else:
        review = DriftReview(table, profiles | counted, records)
        findings += [
            finding for day in sorted(filter(None, days)) for finding in review.of_day(day)
        ]
    return findings, {day: (stamps[day], counted[day]) for day in days}


def _stamps(table: Table, records: Records) -> dict[PartitionKey, str]:
    watch = table.settings.watch
    if not watch.names:
        return {}
    # A column's type decides how its values are spelled, and being personal whether they are.
    spelling = [
        f"{table.column(name).type} {group_of(table, name, '')}" for name in _grouped(table)
    ]
    watched = digest_of([watch.model_dump_json(exclude_defaults=True), *spelling])
    return {
        day: f"{record.version} {watched}"
        for day, record in records.items()
        if bool(day) == bool(table.partitioning)
        and (record.complete or day is WHOLE)
        and not record.gone
    }


def _count(session: Session, table: Table, records: Records) -> dict[PartitionKey, Profile]:
    """In one query, which reads the watched columns of these days only."""
    grouped, nulls = _grouped(table), table.settings.watch.nulls
    profiles = {
        day: Profile(r.version, r.rows, {name: {} for name in grouped}, dict.fromkeys(nulls, 0))
        for day, r in records.items()
    }
    values = [_as_text(table.column(name)) for name in grouped]
    values += [f"IF({_is_null(table.column(name))}, NULL, '')" for name in nulls]
    if not values:
        return profiles
    with session.warehouse.query(_count_query(table, list(records), values)) as result:
        found = result.as_dicts()
    for row in found:
        of, part, value, rows = cast(tuple[date | None, int, str | None, int], tuple(row.values()))
        day = PartitionKey.of(of)
        if part < len(grouped):
            profiles[day].groups[grouped[part]][group_of(table, grouped[part], value)] = rows
        elif value is None:
            profiles[day].nulls[nulls[part - len(grouped)]] = rows
    for profile in profiles.values():
        for name in [name for name, groups in profile.groups.items() if len(groups) > MOST_VALUES]:
            del profile.groups[name]
    return profiles


def _count_query(table: Table, days: Sequence[PartitionKey], values: Sequence[str]) -> str:
    day = day_of_row(table)
    source = f"FROM {table.name} AS t WHERE {on_days(table, days)}"
    parts = " UNION ALL ".join(
        f"SELECT {day} AS day, {part} AS part, {value} AS value {source}"
        for part, value in enumerate(values)
    )
    counts = f"SELECT day, part, value, COUNT(*) AS n FROM ({parts}) GROUP BY day, part, value"
    place = "ROW_NUMBER() OVER (PARTITION BY day, part ORDER BY value)"
    return (
        f"SELECT day, part, value, n FROM (SELECT *, {place} AS place FROM ({counts})) "
        f"WHERE place <= {MOST_VALUES + 1}"
    )


def _custom_findings(
    session: Session, table: Table, days: Sequence[PartitionKey], records: Records
) -> Iterator[Drift]:
    queries: Mapping[str, str] = table.settings.watch.custom
    project = project_for_checks(session.personal_values(), table, queries.values())
    for name, sql in queries.items():
        key = f"watch.custom.{name}"
        check = CustomCheck(project, table, key, sql, session.warehouse.query)
        for day, message in check.run(days):
            subject = f"{key} {day or records[day].version}"
            yield Drift(custom_name(name), subject, day, message)


def _grouped(table: Table) -> list[str]:
    return list(dict.fromkeys(table.settings.watch.new_values + table.settings.watch.volume_by))


def _as_text(column: Column) -> str:
    value = f"t.{quote_name(column.name)}"
    return f"TO_BASE64({value})" if column.type is ColumnType.BYTES else f"CAST({value} AS STRING)"


def _is_null(column: Column) -> str:
    value = f"t.{quote_name(column.name)}"
    return f"IFNULL(ARRAY_LENGTH({value}), 0) = 0" if column.repeated else f"{value} IS NULL"
