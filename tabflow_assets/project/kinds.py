"""Resolves views, cumulative tables, `latest` and `history` into plain queries, or refuses them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.partitions import KeyRange
from tabflow_assets.core.query import Lineage, Origin, QueryFindings
from tabflow_assets.core.schema import (
    Column,
    ColumnMode,
    ColumnType,
    Schema,
    find_column,
    walk_columns,
)
from tabflow_assets.core.table import SCHEMA_SUFFIX, Input, SqlSource, Table
from tabflow_assets.core.table_settings import History, InputSettings, Latest, TableSettings
from tabflow_assets.project.drafts import TableDraft
from tabflow_assets.project.queries import QueryReader
from tabflow_assets.project.rules import Faults, unknown_column
from tabflow_assets.sql import merges
from tabflow_assets.sql.keywords import CLOCK_WORDS
from tabflow_assets.sql.lexer import Kind, SqlError, tokenize
from tabflow_assets.sql.script import split_script
from tabflow_assets.sql.table_names import on_one_line, referenced_tables, replace_table_names
from tabflow_assets.sql.views import expand_views, views_in, with_declared_columns

_VALIDITY = (
    Column("valid_from", ColumnType.DATE, description="The first day on which this held."),
    Column("valid_to", ColumnType.DATE, description="The day after the last. NULL while it holds."),
)
_UNCOMPARABLE = (ColumnType.RECORD, ColumnType.JSON, ColumnType.GEOGRAPHY)
# Enough for every length of month, and both changes of the clocks.
_DAYS_PROVED = 800


# Settings


def kind_faults(draft: TableDraft, settings: TableSettings) -> Faults:
    """The combinations of settings that make no sense."""
    kinds = [key for key in ("view", "latest", "history") if getattr(settings, key)]
    for kind in kinds[1:]:
        yield (kind,), f"a table is of one kind. Remove {kinds[0]} or {kind}."
    if len(kinds) != 1:
        return
    if draft.in_lake:
        if not (settings.view and settings.external):
            fix = f"Define it in warehouse/ or mart/, reading {draft.name}."
            yield (
                (kinds[0],),
                f"a lake table holds what was delivered, so it takes no {kinds[0]}. {fix}",
            )
    elif settings.view:
        yield from _view_faults(draft, settings)
    else:
        yield from _merge_setting_faults(kinds[0], settings)


def _view_faults(draft: TableDraft, settings: TableSettings) -> Faults:
    if draft.source and not isinstance(draft.source, SqlSource):
        yield ("view",), f"a view is a query. Write {draft.file('.sql')}, or remove view."
    options = settings.bigquery.model_fields_set - {"labels"}
    unfit: dict[tuple[str, ...], object] = {
        ("partition",): settings.partition
        and "Its readers pick their days from it, so remove that",
        ("checks",): settings.checks.model_fields_set
        and "Check the tables behind it or its readers, or warn with watch.custom",
        **{
            ("watch", key): "Use watch.custom"
            for key in settings.watch.model_fields_set - {"custom"}
        },
        **{("bigquery", key): "Set it on the tables behind it" for key in options},
    }
    for at, fix in unfit.items():
        if fix:
            yield (
                at,
                f"a view stores no rows, so it takes no {'.'.join(at)}. {fix}, or remove view.",
            )
    if any(column.policy_tags for _, column in walk_columns(draft.schema or ())):
        fix = f"Move them from {draft.file(SCHEMA_SUFFIX)} to the tables behind it."
        yield ("view",), f"BigQuery puts no policy tags on a view. {fix}"


def _merge_setting_faults(kind: str, settings: TableSettings) -> Faults:
    if settings.partition:
        yield (
            ("partition",),
            f"a {kind} table is one whole, to which each day of its feed can make changes. "
            "Remove partition.",
        )


# Views


def with_views_seen_through(
    draft: TableDraft, settings: TableSettings, tables: Mapping[str, Table]
) -> TableSettings:
    """Adds the tables behind its views to what the draft reads.

    What the settings say of a view, they then say of those tables.
    """
    views = [view for name in draft.reads if (view := tables.get(name)) and view.is_view]
    if not (views and isinstance(draft.source, SqlSource)):
        return settings
    inputs, follows = dict(settings.inputs), list(settings.follows)
    for view in views:
        given = inputs.pop(view.name, None)
        for name in view.inputs:
            draft.reads.setdefault(name, draft.reads[view.name])
            if given:
                by_day = tables[name].partitioning
                inputs.setdefault(name, given if by_day else InputSettings(optional=given.optional))
            if view.name in settings.follows and not tables[name].partitioning:
                follows.append(name)
    changes = {
        "inputs": inputs,
        "follows": tuple(name for name in follows if not (name in tables and tables[name].is_view)),
        "allow_unchecked_sql": any(
            t.allow_unchecked_sql for t in (settings, *(v.settings for v in views))
        ),
    }
    return settings.model_copy(
        update={key: new for key, new in changes.items() if new != getattr(settings, key)}
    )


def view_schema(schema: Schema) -> Schema:
    """A view enforces nothing, so its columns have no limits, and none is REQUIRED."""
    return tuple(
        Column(
            column.name,
            column.type,
            ColumnMode.REPEATED if column.repeated else ColumnMode.NULLABLE,
            view_schema(column.fields),
            column.description,
        )
        for column in schema
    )


def function_problems(
    functions: Mapping[str, str], tables: Mapping[str, Table]
) -> Iterator[Problem]:
    """The shared functions that read a view, which cannot be expanded there."""
    for file, text in functions.items() if any(t.is_view for t in tables.values()) else ():
        try:
            views = views_in(text, tables)
        except SqlError:
            continue  # Reported with the file's other faults.
        for view in views:
            fix = "Read the tables behind it, or define the function in the query that calls it."
            yield Problem(file, None, f"a shared function cannot read the view {view.name}. {fix}")


def _view_problems(table: Table, source: SqlSource) -> Iterator[Problem]:
    file, script = table.file(".sql"), split_script(source.text)
    tokens = tokenize(script.query.placed_text)
    for token in tokens:
        if token.kind is Kind.PARAMETER and not token.text.startswith("@@"):
            fix = "Take the filter out, and let its readers pick their days."
            yield Problem(file, token.line, f"{token.text} has no value in a view. {fix}")
    for function in script.functions:
        yield Problem(
            file,
            function.line,
            "BigQuery allows no temporary function in a view. "
            f"Move {function.name}() to a file in functions/, or remove view.",
        )
    if [token.key for token in tokens[:2]] == ["WITH", "RECURSIVE"]:
        yield Problem(
            file,
            script.query.line,
            "a view becomes a subquery of its readers, where BigQuery allows no WITH RECURSIVE. "
            "Remove view, to store its rows.",
        )


# `latest` and `history`


def resolve_merge(
    draft: TableDraft, settings: TableSettings, tables: Mapping[str, Table]
) -> Faults:
    """Gives the draft its columns and its query, unless there is a fault."""
    merge, kind = settings.merge, "latest" if settings.latest else "history"
    if merge is None or draft.in_lake or draft.source or (feed := tables.get(merge.of)) is None:
        return
    if not feed.partitioning:
        fix = "Name the table behind it." if feed.is_view else "Give it a `partition`."
        yield (kind, "of"), f"{kind} is made from days, and {feed.name} has none. {fix}"
        return
    faults = list(_named_column_faults(kind, merge, feed))
    if isinstance(merge, Latest):
        faults += _latest_faults(draft, merge, feed)
    if faults:
        yield from faults
        return
    if draft.columns_from != SCHEMA_SUFFIX and isinstance(merge, History):
        draft.schema = (*map(feed.column, (*merge.key, *merge.track)), *_VALIDITY)
    elif draft.columns_from != SCHEMA_SUFFIX:
        draft.schema = feed.schema
    if draft.schema is not None:
        text = merges.whole_query(Table(draft.name, draft.schema, settings), feed)
        draft.source = SqlSource(text, definition=merges.definition(merge))


def _named_column_faults(kind: str, merge: Latest | History, feed: Table) -> Faults:
    other = ("order", merge.order) if isinstance(merge, Latest) else ("track", merge.track)
    seen: set[str] = set()
    for key, names in (("key", merge.key), other):
        for index, name in enumerate(names):
            at, column = (kind, key, index), find_column(feed.schema, name)
            if column is None:
                yield at, unknown_column(name, feed.schema, feed.schema_file)
            elif column.name in seen:
                yield at, f'"{name}" is named twice in {kind}. Remove one.'
            elif key != "track" and (column.repeated or column.type in _UNCOMPARABLE):
                yield at, f'"{name}" is {column.sql_type}, whose values cannot be compared.'
            elif key == "key" and column.type is ColumnType.FLOAT64:
                yield at, f'"{name}" is FLOAT64, which cannot be a key. Declare it as NUMERIC.'
            elif key != "order" and column.name == feed.day_column:
                yield at, f'"{name}" is new in each day of {feed.name}. Remove it from {key}.'
            elif kind == "history" and find_column(_VALIDITY, name):
                yield at, f"history adds a {name} of its own. Rename that of {feed.name}."
            seen.add(column.name if column else "")


def _latest_faults(draft: TableDraft, latest: Latest, feed: Table) -> Faults:
    for column in draft.schema or ():
        if find_column(feed.schema, column.name) is None:
            unknown = unknown_column(column.name, feed.schema, feed.schema_file)
            yield ("latest", "of"), f"{draft.file(SCHEMA_SUFFIX)} may only pick columns. {unknown}"
    for index, name in enumerate(latest.key if draft.schema else ()):
        if find_column(feed.schema, name) and not find_column(draft.schema or (), name):
            yield (
                ("latest", "key", index),
                f'"{name}" is the key. Add it to {draft.file(SCHEMA_SUFFIX)}.',
            )
    if latest.deleted is None:
        return
    try:
        script = split_script(f"SELECT ({latest.deleted}\n)")
        words = tokenize(script.query.text)
        if referenced_tables(script.query.text) or any(
            word.kind is Kind.PARAMETER or word.key in CLOCK_WORDS for word in words
        ):
            raise SqlError("It may read only the row's own columns.", None)
        if len(words) < 4:
            raise SqlError("It is empty.", None)
    except SqlError as error:
        example = "deleted must be one SQL condition, like \"op = 'D'\"."
        yield ("latest", "deleted"), f"{example} {error.message}"


# The query of any kind


def analyse(
    queries: QueryReader, draft: TableDraft, table: Table, tables: Mapping[str, Table]
) -> tuple[Table, QueryFindings]:
    """The table with the query that is to run, and what is known of that query."""
    source = table.source
    assert isinstance(source, SqlSource)
    reads_itself = table.name in draft.reads
    # As an input with a window, of which nothing then warns.
    own = {table.name: Input(declared=True)} if reads_itself else {}
    known = {**{name: tables[name] for name in table.upstream}, table.name: table}
    inputs = {**table.inputs, **own}
    as_written = replace(table, inputs={**inputs, **dict.fromkeys(table.views, Input())})
    findings = queries.check(as_written, known)
    if table.is_view and (refusals := tuple(_view_problems(table, source))):
        return table, replace(findings, problems=refusals)
    if table.settings.merge:
        return table, _of_a_merge(draft, findings)

    if (table.views or table.is_view) and not findings.problems:
        try:
            source = _expanded(queries, as_written, source, known)
        except SqlError as error:
            problem = Problem(table.file(".sql"), error.line, error.message)
            return table, replace(findings, problems=(problem,))
        seen_through = queries.check(replace(table, source=source, inputs=inputs), known)
        lineage = _both(findings.lineage, seen_through.lineage)
        findings, table = replace(seen_through, lineage=lineage), replace(table, source=source)
    if reads_itself:
        return _cumulative(draft, table, source, findings)
    return table, findings


def _expanded(
    queries: QueryReader, table: Table, source: SqlSource, known: Mapping[str, Table]
) -> SqlSource:
    text = source.text
    if table.is_view:
        query = on_one_line(split_script(text).query.text)
        text = with_declared_columns(query, table.schema, queries.columns(table, known).schema)
    views = {n: view for n in table.views if isinstance(view := known[n].source, SqlSource)}
    definitions = {name: f"({view.definition})" for name, view in views.items()}
    functions = {f: body for own in (source, *views.values()) for f, body in own.functions.items()}
    # Without the views' names, so that renaming one outdates none of its readers.
    definition = replace_table_names(text, definitions, keep_names=False)
    return replace(
        source,
        text=expand_views(text, known),
        functions=functions,
        written=source.text,
        definition=definition,
    )


def _both(one: Lineage, other: Lineage) -> Lineage:
    """A column comes from a view's column, whose marks it takes, and from those behind that."""
    columns = {
        name: tuple(sorted({*one.columns[name], *other.columns[name]})) for name in one.columns
    }
    copies = {
        path: tuple(sorted({*one.copies.get(path, ()), *other.copies.get(path, ())}))
        for path in {**one.copies, **other.copies}
    }
    return Lineage(columns, tuple(sorted({*one.reads, *other.reads})), copies)


def _of_a_merge(draft: TableDraft, findings: QueryFindings) -> QueryFindings:
    """Places the faults of the generated query at the setting that it was made from."""
    at = ("latest", "deleted") if "latest" in draft.yaml.content else ("history",)
    problems = tuple(draft.yaml.problem(at, problem.message) for problem in findings.problems)
    return replace(findings, problems=problems)


def _cumulative(
    draft: TableDraft, table: Table, source: SqlSource, findings: QueryFindings
) -> tuple[Table, QueryFindings]:
    reads = dict(findings.reads)
    table = replace(table, source=replace(source, own_reads=reads.pop(table.name, ())))
    problems = findings.problems
    if not problems and (fault := _own_read_fault(table)):
        problems = (replace(draft.reads[table.name], message=fault),)
    lineage = _through_earlier_days(table.name, findings.lineage)
    return _with_carried_marks(table, lineage), replace(
        findings,
        problems=problems,
        reads=reads,
        lineage=lineage,
        per_day_reason="it reads its own earlier days",
    )


def cycle_of_one(name: str) -> str:
    return (
        f"{name} reads itself, in a cycle. Only a table with a `partition` may, and only "
        "its earlier days. For each key's newest row or its changes, use `latest` or `history`."
    )


def _own_read_fault(table: Table) -> str | None:
    if not table.partitioning:
        return cycle_of_one(table.name)
    assert isinstance(table.source, SqlSource)
    start, column = table.partitioning.start, table.partitioning.column
    days = KeyRange(start, start.first_day.shifted(_DAYS_PROVED)).within(start.every)
    lasts = ((read.days(day)[1], day) for read in table.source.own_reads for day in days)
    if table.is_cumulative and all(last and last < day for last, day in lasts):
        return None
    return (
        f"{table.name} may read only its own earlier days, and Tabflow cannot prove that it does. "
        f"Filter it here like `{column} < @partition_date` or "
        f"`{column} = DATE_SUB(@partition_date, INTERVAL 1 {start.every.upper()})`."
    )


def _through_earlier_days(name: str, lineage: Lineage) -> Lineage:
    """What went into one column on an earlier day can reach another through it."""
    columns = {}
    for column, origins in lineage.columns.items():
        reached = set(pending := list(origins))
        while pending:
            step = pending.pop()
            earlier = lineage.columns[step.column] if step.table == name else ()
            new = {Origin(o.table, o.column, o.carries and step.carries) for o in earlier} - reached
            reached |= new
            pending += new
        columns[column] = tuple(sorted(reached))
    return replace(lineage, columns=columns)


def _with_carried_marks(table: Table, lineage: Lineage) -> Table:
    """Also marks the columns that take values from one that the table itself marks as personal."""
    marked = {path.partition(".")[0].lower() for path in table.settings.personal or ()}
    carriers = [
        column
        for column, origins in lineage.columns.items()
        if column.lower() not in marked
        and any(o.carries and o.table == table.name and o.column.lower() in marked for o in origins)
    ]
    if not carriers:
        return table
    personal = (*(table.settings.personal or ()), *carriers)
    return replace(table, settings=table.settings.model_copy(update={"personal": personal}))
