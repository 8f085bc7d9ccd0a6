"""What `tabflow up` and `tabflow run` tell Slack and the heartbeat. Nothing here raises."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta

from tabflow_assets.core.errors import TabflowError, TransientError
from tabflow_assets.core.incidents import SENSOR_STOPPED, Issue, IssueKind, Subject
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.plan import Plan, observe_and_plan, select
from tabflow_assets.engine.results import Reporter, RunReport
from tabflow_assets.engine.scheduler import Tick
from tabflow_assets.engine.session import Session, wall_clock
from tabflow_assets.monitoring.endpoints import deliver, is_due, post_to_slack, send_heartbeat
from tabflow_assets.monitoring.incidents import Observation, review, slow_build, slow_builds
from tabflow_assets.monitoring.issues import Issues
from tabflow_assets.monitoring.slack import SlackMessages
from tabflow_assets.monitoring.state import Incidents, Outbox, TimedBuilds
from tabflow_assets.state.database import LockBusy

_DEFAULT_UI = "http://127.0.0.1:3000"
_SECONDS_TO_START_SENDING = 12
_SECONDS_TO_SEND = 25
_SECONDS_TO_FINISH_TELLING = 3
SECONDS_OF_A_TICK = 0.5
_BETWEEN_HEARTBEATS = timedelta(seconds=20)
_SECONDS_FOR_A_HEARTBEAT = _SECONDS_FOR_LAST_WORDS = 15
_SECONDS_WITHOUT_SLACK = 15 * 60
# With a look every few seconds, one bad answer from a service is no incident.
_LISTING_GRACE, _PLANNING_GRACE = timedelta(seconds=12), timedelta(minutes=1)

_INVALID = Subject("The project", WHOLE, IssueKind.INVALID)
_STOPPED = Subject("Tabflow", WHOLE, IssueKind.STOPPED)
_PAUSED = Subject("The arrival sensor", WHOLE, IssueKind.PAUSED)
STALLED = "its runs keep ending with the work undone. The last one's log, in the UI, says why."

logger = logging.getLogger(__name__)


@contextmanager
def never_raising() -> Iterator[None]:
    """No fault of alerting may stop the work that it tells of."""
    try:
        yield
    except Exception as error:
        logger.debug("Alerting failed", exc_info=True)
        said = error if isinstance(error, TabflowError) else f"unexpected {type(error).__name__}"
        logger.warning("Alerts could not be worked out or sent: %s", said)


def in_background(work: Callable[[], None], *, wait: float = SECONDS_OF_A_TICK) -> None:
    """A time-out bounds each read from a socket, but only this bounds their sum."""
    thread = threading.Thread(target=never_raising()(work), name="alerts", daemon=True)
    thread.start()
    thread.join(wait)


class AlertManager:
    """For an environment that has a Slack webhook."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._incidents = Incidents(session.state)
        self._outbox = Outbox(session.state)

    def note(self, seen: Observation) -> None:
        """An incident and its message are stored together, so a kill loses and repeats neither."""
        with self._session.state.transaction():
            before = self._incidents.all()
            after = review(before, seen)
            if set(after.incidents) != set(before):
                self._incidents.replace(after.incidents)
                self._outbox.add(self._wording().of_review(after, seen), time.time())

    def queue_notifications(self) -> None:
        notices = self._session.notifications
        with self._session.state.transaction():
            if unsent := notices.unsent():
                self._outbox.add(self._wording().of_notices(unsent), time.time())
                notices.mark_sent(notice.id for notice in unsent)

    def send_now(self) -> None:
        """For a process that is about to end: waits for its turn, and for Slack."""
        if self._outbox.first():
            in_background(lambda: self._send(wait=True), wait=_SECONDS_TO_SEND)

    def send_soon(self) -> None:
        """For a process that will soon be here again."""
        if (message := self._outbox.first()) and is_due(message):
            in_background(lambda: self._send(wait=False))

    def _send(self, *, wait: bool) -> None:
        project, deadline = self._session.project, time.time() + _SECONDS_TO_START_SENDING
        assert project.environment.alerts.slack_webhook is not None
        webhook = project.environment.alerts.slack_webhook.get_secret_value()
        # A session of its own: the caller's may close between Slack's answer and our note of it.
        with Session(project) as session, suppress(LockBusy):
            outbox = Outbox(session.state)
            with outbox.sending(wait=wait):
                deliver(outbox, webhook, deadline)
                if (left := outbox.first()) and left.error:
                    logger.warning("Alerts are kept for Slack, since %s.", left.error)

    def _wording(self) -> SlackMessages:
        project = self._session.project
        given = project.environment.alerts.ui_url
        return SlackMessages(
            self._session, given or self._incidents.recall("ui_url") or _DEFAULT_UI
        )


class SlaTimer(Reporter):
    """Tells of a build that is past its `sla` while it runs. If it hangs, `tabflow up` tells."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @contextmanager
    def holding_lock(self, name: str) -> Iterator[None]:
        session, sla = self._session, self._session.graph[name].sla
        if sla is None or session.project.environment.alerts.slack_webhook is None:
            yield
            return
        manager, issue, ended = AlertManager(session), slow_build(name, sla), threading.Event()

        @never_raising()
        def notify() -> None:
            if not ended.wait(sla.total_seconds()):
                manager.note(Observation(session.now(), [issue]))
                manager.send_now()

        with TimedBuilds(session.state).timing(name, session.now()):
            timer = threading.Thread(target=notify, name="sla", daemon=True)
            timer.start()
            try:
                yield
            finally:
                ended.set()
            timer.join(_SECONDS_TO_FINISH_TELLING)
        with never_raising():
            manager.note(Observation(session.now(), is_well=lambda found: found == issue.subject))


@never_raising()
def tick_ended(session: Session, tick: Tick, *, ui_url: str | None) -> None:
    """After each tick of `tabflow up`, whose plan covers the whole project."""
    alerts = session.project.environment.alerts
    if alerts.slack_webhook:
        marks, manager = Incidents(session.state), AlertManager(session)
        if ui_url and ui_url != marks.recall("ui_url"):
            marks.remember("ui_url", ui_url)
        manager.note(_after_tick(session, tick))
        manager.queue_notifications()
        manager.send_soon()
    if alerts.heartbeat:
        marks, now = Incidents(session.state), session.now()
        last = marks.recall("heartbeat_at")
        if last is None or abs(now - datetime.fromisoformat(last)) >= _BETWEEN_HEARTBEATS:
            marks.remember("heartbeat_at", now.isoformat())
            _beat(session, None, wait=SECONDS_OF_A_TICK)
    if tick.stalled:
        run_crashed(session, tick.stalled, STALLED)


def project_invalid(session: Session, error: Exception | None) -> None:
    """None says that the project has been read, and is valid."""
    with suppress(TransientError):
        Incidents(session.state).remember("invalid", str(error or ""))
    if error is None:
        _notify(session, Observation(session.now(), is_well=lambda subject: subject == _INVALID))
    else:
        _notify(
            session, Observation(session.now(), [Issue(_INVALID, IssueKind.INVALID, str(error))])
        )


def tick_failed(session: Session, error: Exception) -> None:
    issue = Issue(_STOPPED, IssueKind.STOPPED, str(error), grace=_PLANNING_GRACE)
    _notify(session, Observation(session.now(), [issue]))


def sensor_seen(session: Session, *, stopped: bool) -> None:
    """What `up` finds when it asks Dagster. No tick will send the alert, so this has to."""
    issues = [Issue(_PAUSED, IssueKind.PAUSED, SENSOR_STOPPED)] if stopped else []
    _notify(session, Observation(session.now(), issues, lambda subject: subject == _PAUSED))


def up_failed(project: Project, error: Exception, ui_url: str, *, has_state: bool) -> None:
    """The last words of an `up` that exits. The next one's first tick clears the incident."""
    seen = Observation(wall_clock(), [Issue(_STOPPED, IssueKind.STOPPED, str(error))])

    def notify() -> None:
        if has_state:
            with suppress(TabflowError), Session(project) as session:
                manager = AlertManager(session)
                manager.note(seen)
                manager.send_now()
                return
        # With nowhere to keep an incident, Slack gets one try.
        alerts = project.environment.alerts
        assert alerts.slack_webhook is not None
        for text in SlackMessages(Session(project), alerts.ui_url or ui_url).of_review(
            review([], seen), seen
        ):
            post_to_slack(alerts.slack_webhook.get_secret_value(), text)

    if project.environment.alerts.slack_webhook:
        in_background(notify, wait=_SECONDS_FOR_LAST_WORDS)


def run_crashed(session: Session, names: Iterable[str], message: str) -> None:
    """It clears once these have no work left."""
    _notify(session, Observation(session.now(), _crashes(names, message)))


def run_refused(session: Session, request: Request, error: Exception) -> None:
    """A command's run that could not plan or begin. It sends no heartbeat."""
    issue = Issue(_stopped(request), IssueKind.STOPPED, str(error))
    _notify(session, Observation(session.now(), [issue]), last=True)


def run_invalid(session: Session, error: Exception) -> None:
    """The session is of as much of the project as could be read."""
    issue = Issue(_INVALID, IssueKind.INVALID, str(error))
    _notify(session, Observation(session.now(), [issue]), last=True)


@never_raising()
def run_ended(session: Session, request: Request, report: RunReport) -> None:
    """After a command's run. It looks again at what the run selected, and at nothing else."""
    has_slack = session.project.environment.alerts.slack_webhook is not None
    if has_slack:
        try:
            seen = _after_run(session, request, report)
        except TabflowError as error:
            run_refused(session, request, error)
            return
        manager = AlertManager(session)
        manager.note(seen)
        manager.queue_notifications()
        manager.send_now()
    if not (request.mode is Mode.REFRESH or request.restatement or report.met_a_fault):
        failed = sorted({name or "the run" for name, _, _ in report.errors})
        unreported = f"Failed: {', '.join(failed)}" if failed and not has_slack else None
        _beat(session, unreported, wait=_SECONDS_FOR_A_HEARTBEAT)


def _after_tick(session: Session, tick: Tick) -> Observation:
    seen = _observe(session, tick.plan, tick.refused, whole=True)
    issues = [
        replace(issue, grace=_LISTING_GRACE)
        if issue.kind is IssueKind.BLOCKED and issue.subject.name in tick.plan.state.errors
        else issue
        for issue in seen.issues
    ]
    return replace(
        seen, issues=issues, is_well=lambda s: s.aspect is IssueKind.STOPPED or seen.is_well(s)
    )


def _after_run(session: Session, request: Request, report: RunReport) -> Observation:
    mode = Mode.REFRESH if request.mode is Mode.REFRESH else Mode.AUTOMATIC
    asked = Request(request.names, request.first, request.last, mode)
    whole = not (request.names or request.first or request.last)
    plan = observe_and_plan(session, select(session, asked), asked)
    own_errors = ((name, result.error) for name, result in report.results.items())
    errors = {name: error for name, error in own_errors if error and name not in plan.graph.queued}
    seen = _observe(session, plan, errors, whole=whole)
    broken = "\n".join(report.general_errors)
    crashes = _crashes(plan.work.names if broken else (), broken)

    def is_well(subject: Subject) -> bool:
        if subject.aspect is IssueKind.STOPPED:
            return whole or subject == _stopped(request)
        return not session.project.broken if subject == _INVALID else seen.is_well(subject)

    # A fault in the project's files is for `run_invalid` to tell.
    issues = [each for each in seen.issues if each.subject.name not in session.project.broken]
    return replace(seen, issues=[*issues, *crashes], is_well=is_well)


def _observe(
    session: Session, plan: Plan, blocked: Mapping[str, str], *, whole: bool
) -> Observation:
    issues = Issues(plan, whole=whole, blocked=blocked)
    # A day that can never come would be an incident for ever, so it is told of once.
    for name in {subject.name for subject in issues.lost}:
        lost = {f"lost {s.key}": (s.key, why) for s, why in issues.lost.items() if s.name == name}
        session.notifications.add(name, lost, plan.state.now)
    return Observation(
        plan.state.now,
        [*issues.all, *slow_builds(session)],
        lambda subject: subject != _PAUSED and issues.is_well(subject),
        issues.consequences,
    )


def _stopped(request: Request) -> Subject:
    names = ", ".join(sorted(request.names))
    return _STOPPED._replace(name=names) if names else _STOPPED


def _crashes(names: Iterable[str], message: str) -> Sequence[Issue]:
    return [
        Issue(Subject(n, WHOLE, IssueKind.CRASHED), IssueKind.CRASHED, message, "run")
        for n in names
    ]


@never_raising()
def _notify(session: Session, seen: Observation, *, last: bool = False) -> None:
    """`last` says that the process is about to end."""
    if session.project.environment.alerts.slack_webhook:
        manager = AlertManager(session)
        manager.note(seen)
        (manager.send_now if last else manager.send_soon)()


def _beat(session: Session, unreported: str | None, *, wait: float) -> None:
    """It reports a failure only where Slack cannot, so that one fault does not ring twice."""
    project, alerts = session.project, session.project.environment.alerts
    if alerts.heartbeat is None:
        return
    stuck = Outbox(session.state).first() if alerts.slack_webhook else None
    if stuck and stuck.error and time.time() - stuck.queued_at > _SECONDS_WITHOUT_SLACK:
        unreported = f"Alerts are not reaching Slack: {stuck.error}"
    url, note = alerts.heartbeat.get_secret_value(), f"{project.name}, {project.env_name}"
    note += f". {unreported}." if unreported else ""
    in_background(lambda: send_heartbeat(url, note, failed=unreported is not None), wait=wait)
