"""Checks a table's query against the schemas and settings around it."""

from collections.abc import Mapping
from dataclasses import replace

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.partitions import Periodic
from tabflow_assets.core.query import Lineage, Origin, QueryFindings
from tabflow_assets.core.reads import Read
from tabflow_assets.core.table import Table
from tabflow_assets.sql.analysis.batching import MixesDays, prove_batching
from tabflow_assets.sql.analysis.clock import clock_zones, mentioned_clock_zones
from tabflow_assets.sql.analysis.costs import daily_rebuild, longer_period, whole_reads
from tabflow_assets.sql.analysis.guards import add_guards, date_term
from tabflow_assets.sql.analysis.lineage import columns_read, copies_of, origins_of
from tabflow_assets.sql.analysis.lost_rows import lost_rows
from tabflow_assets.sql.analysis.parameters import parameter_problems, template_problems
from tabflow_assets.sql.analysis.parsing import Unparsed, Unreadable
from tabflow_assets.sql.analysis.reads import prove_reads
from tabflow_assets.sql.analysis.resolve import ResolvedQuery, resolve
from tabflow_assets.sql.analysis.result import name_problems, type_problems
from tabflow_assets.sql.analysis.scope import matching
from tabflow_assets.sql.analysis.shapes import DATETIME, TIMESTAMP
from tabflow_assets.sql.analysis.terms import ANY_COLUMN, Term, opaque
from tabflow_assets.sql.local.advice import hidden_column
from tabflow_assets.sql.local.errors import NotSupportedLocally
from tabflow_assets.sql.local.translate import LocalQuery, translate
from tabflow_assets.sql.script import Script, SqlError, shared_functions, split_script


def check_functions(shared: Mapping[str, str]) -> tuple[Problem, ...]:
    problems = []
    for file, text in shared.items():
        try:
            shared_functions(file, text)
        except SqlError as error:
            problems.append(Problem(file, error.line, error.message))
    return tuple(problems)


def check_query(
    table: Table, text: str, shared: Mapping[str, str], inputs: Mapping[str, Table]
) -> QueryFindings:
    check = _Check(table, text, shared, inputs)
    try:
        return check.findings(split_script(text, shared))
    except SqlError as error:
        return check.unanalysed(problems=(check.problem(error),))


class _Check:
    def __init__(
        self, table: Table, text: str, shared: Mapping[str, str], inputs: Mapping[str, Table]
    ) -> None:
        self._table = table
        self._text = text
        self._shared = shared
        self._inputs = inputs
        self._file = table.file(".sql")

    def findings(self, script: Script) -> QueryFindings:
        table = self._table
        problems = (*template_problems(table, script), *parameter_problems(table, script.query))
        zones = mentioned_clock_zones(script)
        try:
            query = resolve(self._file, script, self._inputs)
            problems += tuple(query.problems)
            findings = self._analysed(script, query, has_faults=bool(problems))
            zones = findings.clock_zones
        except Unparsed as error:
            findings = self._unparsed(error)
        except Unreadable as error:
            findings = self._unreadable(error)
        except RecursionError:
            findings = self._unreadable(Unreadable("nesting this deep", script.query.line))
        problems = tuple(dict.fromkeys(problems + findings.problems))
        clock = (daily_rebuild(table, script),) if zones and table.partitioning else ()
        warnings = findings.warnings + clock
        return replace(findings, problems=problems, warnings=warnings, clock_zones=zones)

    def problem(self, error: SqlError) -> Problem:
        return Problem(error.file or self._file, error.line, error.message)

    def unanalysed(self, problems: tuple[Problem, ...] = ()) -> QueryFindings:
        """The safe assumptions: days may mix, and every column may carry every other."""
        reads = tuple((t.name, column.name) for t in self._inputs.values() for column in t.schema)
        origins = tuple(Origin(*read, carries=True) for read in reads)
        return QueryFindings(
            problems=problems,
            per_day_reason="it could not be analysed" if self._table.partitioning else None,
            lineage=Lineage({column.name: origins for column in self._table.schema}, reads),
        )

    def _unparsed(self, error: Unparsed) -> QueryFindings:
        """Syntax is called wrong only if the local warehouse's parser cannot read it either."""
        try:
            self._translate(self._text)
        except NotSupportedLocally:
            pass
        except SqlError as second:
            return self.unanalysed(problems=(self.problem(second if second.line else error),))
        return self._unreadable(Unreadable("the syntax on this line", error.line, error.file))

    def _unreadable(self, error: Unreadable) -> QueryFindings:
        message = (
            f"Tabflow cannot analyse {error.message}, so this query's columns are not checked "
            "until it runs, and each counts as computed from every column of its inputs."
        )
        whole = whole_reads(self._table, self._inputs, []) if self._table.partitioning else ()
        warnings = (replace(self.problem(error), message=message), *whole)
        findings = replace(self.unanalysed(), warnings=warnings)
        try:
            self._translate(self._text)
        except SqlError as refusal:
            return replace(findings, local_refusal=self.problem(refusal))
        return findings

    def _analysed(self, script: Script, query: ResolvedQuery, has_faults: bool) -> QueryFindings:
        table, relation = self._table, query.source.relation
        columns = {each.name: origins_of(_column(query, each.name)) for each in table.schema}
        copies = {
            path: origins
            for each in table.schema
            for path, origins in copies_of(_column(query, each.name), each).items()
        }
        findings = QueryFindings(
            problems=tuple(name_problems(table, query.columns, relation.line)),
            clock_zones=clock_zones(relation),
            lineage=Lineage(columns, columns_read(relation), copies),
        )
        if has_faults:
            return replace(findings, per_day_reason=self.unanalysed().per_day_reason)
        if table.partitioning:
            day = _day(query, table.partitioning)
            if losses := lost_rows(query.source, day, table.partitioning):
                lost = (Problem(self._file, *loss) for loss in losses)
                return replace(findings, problems=(*findings.problems, *lost))
            proved = prove_reads(relation, table.partitioning)
            reads: dict[str, tuple[Read, ...]] = {}
            for scan, read in proved:
                reads[scan.table.name] = (*reads.get(scan.table.name, ()), read)
            findings = replace(
                findings,
                reads=reads,
                warnings=(
                    *whole_reads(table, self._inputs, proved),
                    *longer_period(table, query, day),
                ),
            )
            findings = self._with_batching(findings, script, query, table.partitioning)
        return self._with_types(findings, query)

    def _with_batching(
        self, findings: QueryFindings, script: Script, query: ResolvedQuery, partition: Periodic
    ) -> QueryFindings:
        try:
            guards = prove_batching(query.source, _day(query, partition), partition)
        except MixesDays as reason:
            return replace(findings, per_day_reason=str(reason))
        guarded = add_guards(self._text, script.query, guards) if guards else None
        return replace(findings, guarded_text=guarded)

    def _with_types(self, findings: QueryFindings, query: ResolvedQuery) -> QueryFindings:
        names = [name.lower() for name, _ in query.columns if name not in ("", ANY_COLUMN)]
        if len(set(names)) < len(names):
            return findings  # Reported already, and the translation would say it again.
        try:
            local = self._translate(findings.guarded_text or self._text)
        except NotSupportedLocally as refusal:
            return replace(findings, local_refusal=self.problem(refusal))
        except SqlError as error:
            return replace(findings, problems=(*findings.problems, self.problem(error)))
        mismatches = list(type_problems(self._table, query.columns, local))
        hidden = () if mismatches else map(hidden_column, local.hidden_columns.values())
        unchecked = (Problem(self._file, None, each) for each in (*local.warnings, *hidden))
        return replace(
            findings,
            problems=(*findings.problems, *mismatches),
            warnings=(*findings.warnings, *unchecked),
        )

    def _translate(self, text: str) -> LocalQuery:
        catalog = {name: table.schema for name, table in self._inputs.items()}
        allow_unchecked = self._table.settings.allow_unchecked_sql
        return translate(text, catalog, functions=self._shared, allow_unchecked=allow_unchecked)


def _day(query: ResolvedQuery, partition: Periodic) -> Term:
    """The DATE of each of the result's rows."""
    column = _column(query, partition.column)
    return date_term(column) if column.shape in (DATETIME, TIMESTAMP) else column


def _column(query: ResolvedQuery, name: str) -> Term:
    found = matching(query.columns, name)
    return found[0] if found else opaque(matching(query.columns, ANY_COLUMN))
