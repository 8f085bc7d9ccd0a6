"""The text of Slack messages."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from urllib.parse import quote

from tabflow_assets.core.environment import DEFAULT_ENVIRONMENT
from tabflow_assets.core.incidents import Incident, Issue, IssueKind
from tabflow_assets.core.settings import format_duration
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.incidents import Observation, Review, headline, title_of
from tabflow_assets.monitoring.issues import followers_of
from tabflow_assets.project.impact import titles_of, workbooks_reading
from tabflow_assets.state.notifications import Notification

# Slack advises at most 4,000 characters to a message.
_LONGEST_QUOTE, _LONGEST_LIST = 2000, 3000
_MOST_CAUSES = 3
_MOST_MESSAGES = 8
_MOST_NAMES = 12
_EFFECTS = ("Holds up", "Goes on without it", "Shown in")
_OF_NO_TABLE = (IssueKind.INVALID, IssueKind.STOPPED, IssueKind.PAUSED)
_ENDINGS = {
    IssueKind.FAILED: "no longer fails",
    IssueKind.LATE: "is no longer late",
    IssueKind.BEHIND: "has caught up",
    IssueKind.OVERDUE: "is fresh again",
    IssueKind.UNVERIFIED: "no longer waits for its check",
    IssueKind.BLOCKED: "is no longer blocked",
    IssueKind.OVER_BUDGET: "no longer waits for the budget",
    IssueKind.SLOW: "has ended its build",
    IssueKind.CRASHED: "has no work left",
    IssueKind.INVALID: "is valid again",
    IssueKind.STOPPED: "runs again",
    IssueKind.PAUSED: "is on again",
}


class SlackMessages:
    """Where many incidents begin or end at once, they are listed together."""

    def __init__(self, session: Session, ui_url: str) -> None:
        self._project, self._graph = session.project, session.graph
        self._ui_url = ui_url.rstrip("/")
        self._known = {*session.project.names, *self._graph}

    def of_review(self, review: Review, seen: Observation) -> Iterator[str]:
        endings = [self._ending(incident, seen.at) for incident in review.ended]
        if len(endings) > _MOST_MESSAGES:
            yield from self._listed(":white_check_mark: *Resolved:*", endings)
        else:
            for incident, ending in zip(review.ended, endings, strict=True):
                link = self._footer(next(iter(incident.subjects)).name)
                yield f":white_check_mark: *Resolved:* {ending}\n{link}"
        if len(review.begun) > _MOST_MESSAGES:
            causes = (issues[-1].cause.partition("\n")[0] for issues in review.begun)
            lines = [
                f"{self._titled(headline(issues))}: {_cut(cause, 150)}"
                for issues, cause in zip(review.begun, causes, strict=True)
            ]
            yield from self._listed(
                f":red_circle: *{len(lines)} incidents:*", list(map(escape, lines))
            )
        else:
            yield from (self._beginning(issues, seen) for issues in review.begun)

    def of_notices(self, notices: Sequence[Notification]) -> Iterator[str]:
        """One message to a table."""
        for name, own in groupby(notices, lambda notice: notice.name):
            lines = "\n".join(f"{n.key}: {n.message}" if n.key else n.message for n in own)
            title = escape(self._titled(name))
            yield f":warning: *{title}*\n{_quoted(lines)}\n{self._footer(name)}"

    def _beginning(self, issues: Sequence[Issue], seen: Observation) -> str:
        latest = issues[-1]
        name, day, _ = latest.subject
        lines = [
            f":red_circle: *{escape(self._titled(headline(issues)))}*",
            _quoted(_causes(issues)),
        ]
        past_due = {late for issue in issues for late in issue.past_due}
        if others := past_due - {issue.subject for issue in issues}:
            lines.append(f"Past due because of it: {escape(title_of(others))}")
        followers = followers_of(self._graph, {issue.subject.name for issue in issues})
        held, ahead = seen.consequences(issues) if seen.consequences else (followers, [])
        shown = workbooks_reading(self._project, [*(i.subject.name for i in issues), *followers])
        effects = (held, ahead, [workbook.name for workbook in shown])
        for words, own in zip(_EFFECTS, effects, strict=True):
            if names := titles_of(self._project, own):
                more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
                lines.append(f"{words}: {escape(', '.join(names[:_MOST_NAMES]))}{more}")
        command = f"why {name} {day or ''}".strip() if name in self._known else "status"
        lines.append(
            self._footer(name, "validate" if latest.kind is IssueKind.INVALID else command)
        )
        return "\n".join(lines)

    def _ending(self, incident: Incident, now: datetime) -> str:
        is_gone = incident.kind not in _OF_NO_TABLE and self._known.isdisjoint(
            subject.name for subject in incident.subjects
        )
        ending = "has left the project" if is_gone else _ENDINGS[incident.kind]
        lasted = format_duration(abs(now - incident.since))
        return f"{escape(self._titled(incident.title))} {ending}, after {lasted}."

    def _titled(self, text: str) -> str:
        """With the published name beside each datasource's own."""
        return re.sub(r"[^\s,]+", lambda word: titles_of(self._project, [word[0]])[0], text)

    def _listed(self, heading: str, lines: Sequence[str]) -> Iterator[str]:
        pages = [""]
        for line in lines:
            if len(pages[-1]) + len(line) > _LONGEST_LIST:
                pages.append("")
            pages[-1] += f"• {line}\n"
        return (f"{heading}\n{page}{self._footer('', 'status')}" for page in pages)

    def _footer(self, name: str, command: str = "") -> str:
        project = self._project
        page = f"/assets/{quote(name.replace('.', '/', 1))}" if name in self._known else ""
        parts = [
            escape(f"{project.name}, {project.env_name}"),
            f"<{escape(self._ui_url)}{page}|Open in Dagster>",
        ]
        if command:
            env = "" if project.env_name == DEFAULT_ENVIRONMENT else f" --env {project.env_name}"
            parts.append(escape(f"`tabflow {command}{env}`"))
        return " · ".join(parts)


def escape(text: str) -> str:
    """So that a value from a file can make no link and mention nobody."""
    plain = text.encode(errors="backslashreplace").decode()
    return plain.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _causes(issues: Sequence[Issue]) -> str:
    """The last few that differ."""
    days = {issue.cause: issue.subject.key for issue in issues}
    shown = list(days.items())[-_MOST_CAUSES:]
    return "\n".join(
        _cut(f"{day}: {cause}" if day and len(shown) > 1 else cause, _LONGEST_QUOTE // len(shown))
        for cause, day in shown
    )


def _quoted(text: str) -> str:
    """In a code block, where the * of a file pattern is no markup."""
    shown = escape(text.replace("```", "'''"))
    return f"```\n{_cut(shown, _LONGEST_QUOTE)}\n```"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
