"""Erases people from one environment and those that defer to it, and says what is left."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from tabflow_assets.assets import open_session
from tabflow_assets.assets.table.erasing import Matches, Sweep, open_sweep
from tabflow_assets.assets.table.erasure_list import (
    ERASING_LOCK,
    Marks,
    extend_list,
    follow,
    lists_in_force,
    read_list,
)
from tabflow_assets.assets.table.profiles import Profiles
from tabflow_assets.core.erasure import ErasureList, Mentions, Notes, People, new_salt
from tabflow_assets.core.errors import TabflowError, TransientError, UsageError, suggestion
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.request import Request
from tabflow_assets.engine.results import RunReport
from tabflow_assets.engine.session import Session
from tabflow_assets.project.environment import environments_deferring_to
from tabflow_assets.project.loader import load_project
from tabflow_assets.state.database import LockBusy
from tabflow_assets.state.scrubbing import compact, scrub_state
from tabflow_assets.tools.erasure_remains import Remains
from tabflow_assets.warehouse.sieve import people_of


@dataclass(frozen=True)
class ErasureReport:
    subject: str
    people: int
    """How many were given."""
    rows: Mapping[str, Sequence[Matches]]
    """By environment, this one first."""
    runs: Sequence[RunReport] = ()
    """Those in which what was built from the rows followed."""
    left: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What could not be erased, by kind."""
    errors: Sequence[str] = ()

    def to_json(self) -> dict[str, object]:
        erased = [
            {
                "environment": environment,
                "table": finding.copy.stored.name,
                "backup": finding.copy.is_backup,
                "rows": sum(finding.rows.values()),
                "days": [day.label for day in sorted(finding.rows)],
            }
            for environment, findings in self.rows.items()
            for finding in findings
        ]
        errors = [error for run in self.runs for error in run.errors]
        errors += ((None, None, message) for message in self.errors)
        return {
            "subject": self.subject,
            "people": self.people,
            "erased": erased,
            "left": self.left,
            "errors": [{"name": name, "day": day, "message": text} for name, day, text in errors],
        }


class Erasing:
    """Made by `open_erasing`, which has searched for the rows and changed nothing."""

    def __init__(
        self, session: Session, column: str, values: Sequence[str], cleanup: ExitStack
    ) -> None:
        self._session, self._values = session, list(dict.fromkeys(values))
        project, self._before = session.project, read_list(session.warehouse)
        marks = Marks(project, self._before)
        self.subject = _subject_named(marks, column)
        self._given = people_of(self._before.salt, self._values)
        names = marks.with_former_names(self.subject)
        people = {name: own for name, own in self._before.people.items() if name in names}
        if values:
            people[self.subject] = self._given.together_with(people.get(self.subject, self._given))
        lists = [replace(self._before, people=people), *_lists_of_base(session)]
        if not (people or (project.base and len(lists) > 1)):
            raise UsageError(
                f"Nobody has been erased by {self.subject} yet. Give the values after it, or - to "
                "read them from standard input."
            )
        self._errors: list[str] = []
        self._sweeps = [self._searched(session, lists, cleanup)]
        self._unreached: list[str] = []
        for name in environments_deferring_to(project):
            try:
                other = cleanup.enter_context(
                    open_session(load_project(project.folder, name), session.now)
                )
                self._sweeps.append(self._searched(other, lists, cleanup))
            except TabflowError as error:
                self._unreached.append(
                    f'"{name}" was not searched: {str(error).splitlines()[0]} Its next run '
                    "removes the rows."
                )

    @staticmethod
    def _searched(session: Session, lists: Sequence[ErasureList], cleanup: ExitStack) -> Sweep:
        marks = [Marks(session.project, each) for each in lists]
        sweep = cleanup.enter_context(open_sweep(session, marks))
        sweep.search()
        return sweep

    def found(self) -> ErasureReport:
        rows = {
            sweep.session.project.env_name: [f for f in sweep.findings.values() if f.rows]
            for sweep in self._sweeps
        }
        return ErasureReport(self.subject, len(self._values), rows)

    def carry_out(
        self,
        by: str,
        run: Callable[[Session, Request], RunReport],
        scrub_runs: Callable[[Project, Mentions], None],
    ) -> ErasureReport:
        """The list comes first, so that from then on no build lets them in, even after a kill."""
        session = self._session
        audit = {"at": session.now().isoformat(), "by": by, "given": len(self._values)}
        if self._values or self._before.people:
            extend_list(session, self._begun, audit)
        began = read_list(session.warehouse).notes.unfinished.get(self.subject, str(audit["at"]))
        since = datetime.fromisoformat(began)
        mentions = self._mentions()
        try:
            for sweep in self._sweeps:
                sweep.remove(by)
                state, concerned = sweep.session.state, _concerned(sweep)
                scrub_state(state, mentions, concerned)
                for name, columns in concerned.items():
                    Profiles(state).forget_values(name, columns, mentions)
        except TabflowError as error:
            raise TabflowError(
                f"{error}\nThe erasure is not finished. Every load leaves these people out, and "
                f"`tabflow erase {self.subject}` removes their remaining rows."
            ) from None
        runs = []
        for sweep in self._sweeps:
            with self._going_on():
                if request := _follow_up(sweep, since):
                    runs.append(run(sweep.session, request))
            with self._going_on():
                project = sweep.session.project
                scrub_runs(project, mentions)
                if project.environment.state is None:
                    compact(project.home / "state.db")
        remains = Remains(self._sweeps[0], self.subject, self._searched_for(), since, self._is_new)
        left = remains.by_kind([*self._unreached, *_unknown_tables(self._sweeps[1:])])
        if not self._errors and read_list(session.warehouse).people:
            extend_list(session, self._finished)
        return replace(self.found(), runs=runs, left=left, errors=self._errors)

    @property
    def _is_new(self) -> bool:
        """Whether no load can have left any of these people out yet."""
        known = self._before.people.values()
        return bool(self._values) and all(
            len(self._given.without(own)) == len(self._given) for own in known
        )

    def _searched_for(self) -> Marks:
        """The people who were given, or else all of the subject."""
        marks = self._sweeps[0].lists[0]
        if not self._values:
            return marks
        return Marks(marks.project, replace(marks.list, people={self.subject: self._given}))

    def _begun(self, stored: ErasureList) -> tuple[Notes, Mapping[str, People]]:
        notes, now = follow(self._session.project, stored).notes, self._session.now().isoformat()
        unfinished = {self.subject: now, **notes.unfinished}
        added = people_of(stored.salt, self._values)
        if known := stored.people.get(self.subject):
            added = added.without(known)
        notes = replace(notes, unfinished=unfinished, began=notes.began or now)
        return notes, {self.subject: added}

    def _finished(self, stored: ErasureList) -> tuple[Notes, Mapping[str, People]]:
        done = self._sweeps[0].lists[0].with_former_names(self.subject)
        unfinished = {name: at for name, at in stored.notes.unfinished.items() if name not in done}
        return replace(stored.notes, unfinished=unfinished), {}

    def _mentions(self) -> Mentions:
        """Watches count a personal column's values under a digest with no salt, which goes too."""
        watched = {
            column
            for table in self._session.project.tables.values()
            for column in (*table.settings.watch.new_values, *table.settings.watch.volume_by)
        }
        digests = (digest_of([column, value]) for column in watched for value in self._values)
        people = (own for marks in self._sweeps[0].lists for own in marks.list.people.values())
        return Mentions([*people, people_of(new_salt(), digests)])

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        try:
            yield
        except TabflowError as error:
            self._errors.append(f"{error} Then `tabflow erase {self.subject}` finishes the job.")


@contextmanager
def open_erasing(session: Session, column: str, values: Sequence[str]) -> Iterator[Erasing]:
    """With no values, it is for everyone who was erased by that subject before."""
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(session.state.lock(ERASING_LOCK, wait=False))
        except LockBusy:
            raise TransientError("Another erasure is under way. Try again after it.") from None
        yield Erasing(session, column, values, cleanup)


def _subject_named(marks: Marks, column: str) -> str:
    """By its own name, or by that of a column which holds no other."""
    traced, name = marks.traced(marks.project.tables.values()), column.lower()
    subjects = {subject for own in traced.values() for held in own.values() for subject in held}
    if name in subjects:
        return name
    if len(held := {subject for own in traced.values() for subject in own.get(name, ())}) == 1:
        return held.pop()
    if not subjects:
        raise UsageError(
            "No table marks a subject. Write `subject: [COLUMN]` in the YAML file of each lake "
            "table that holds people, for the column that says whose a row is."
        )
    # The word is not repeated, since it may be a value that was typed too early.
    raise UsageError(f"The first argument must be a subject.{suggestion(name, sorted(subjects))}")


def _lists_of_base(session: Session) -> list[ErasureList]:
    own = read_list(session.warehouse).salt
    return [marks.list for marks in lists_in_force(session) if marks.list.salt != own]


def _concerned(sweep: Sweep) -> dict[str, set[str]]:
    """The tables that have one of the subjects, with those columns, and all that reads them."""
    project = sweep.session.project
    found = {name: {c.path for c in own.erased} for (name, _), own in sweep.findings.items()}
    for marks in sweep.lists:
        for name, subjects in marks.traced(project.tables.values()).items():
            if erased := marks.erased(project.tables[name].schema, subjects):
                found.setdefault(name, set()).update(column.path for column in erased)
    readers = (reader for name in found for reader in project.downstream_of(name))
    return {name: set() for name in readers} | found


def _unknown_tables(deferring: Sequence[Sweep]) -> Iterator[str]:
    """Another branch may have built them, so that today's files do not say what they hold."""
    for sweep in deferring:
        project, concerned = sweep.session.project, _concerned(sweep)
        unknown = {
            name
            for name in (copy.stored.name for copy in sweep.unsearched)
            if name not in project.stored_tables
            or (name in concerned and sweep.session.warehouse.defers(name))
        }
        if unknown:
            yield (
                f'"{project.env_name}" keeps {", ".join(sorted(unknown))}, in which no subject is '
                f"known. `tabflow drop --all --env {project.env_name}` removes all that it built."
            )


def _follow_up(sweep: Sweep, since: datetime) -> Request | None:
    """For what was built from the rows, also those that went before a kill."""
    session, project = sweep.session, sweep.session.project
    names: dict[str, None] = {}
    for name in project.tables:
        if (name, False) in sweep.findings and any(
            record.was_erased_since(since) for record in session.catalog.records(name).values()
        ):
            if project.tables[name].source:
                names[name] = None
            names |= dict.fromkeys(project.downstream_of(name))
    if project.base:
        # What it has never built holds nobody, and what it has may come from the base's rows.
        stored = session.warehouse.stored_tables()
        names = {n: None for n in _concerned(sweep) if n in stored and n in project.tables}
    return Request(tuple(names)) if names else None
