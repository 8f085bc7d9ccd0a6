"""Tableau's failures. Planning uses them, so this imports no HTTP client."""

from tabflow_assets.core.errors import TabflowError, TransientError

_LONGEST_TEXT = 600


class TableauError(TabflowError):
    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code
        """Tableau's code, such as 409093, or else the HTTP status."""


class Transient(TableauError, TransientError):
    """The same request may succeed later."""


class Unreachable(Transient):
    """The request had no effect."""


class NoReply(Transient):
    """A time-out, a dropped connection or a 5xx: the request may have had its effect."""


class Throttled(Transient):
    def __init__(self, message: str, code: str, wait: float | None) -> None:
        super().__init__(message, code)
        self.wait = wait
        """The seconds that Tableau asked for, if it did."""


class AlreadyQueued(Transient):
    """Another job refreshes this extract, and it may have read the tables before they changed."""


class SessionEnded(Transient):
    """Or a connected app lacks a scope: Tableau has one code for both."""


class JobFailed(Transient):
    """A job ran, and the extract does not hold the new rows."""

    def __init__(self, message: str, signature: str = "", lasting_after: int = 0) -> None:
        super().__init__(message)
        self.signature = signature
        """The same for failures with one cause. Empty for those that are known to pass."""
        self.lasting_after = lasting_after
        """How many of these in a row show that no job will mend it."""


class ReadLimitHit(JobFailed):
    """The job failed on a limit of its source because others ran beside it."""


class Terminal(TableauError):
    """Asking again would get the same answer."""


class Forbidden(Terminal):
    pass


class Gone(Terminal):
    pass


class SiteUnusable(Terminal):
    """No datasource can be refreshed in this run."""


class ScopeMissing(SiteUnusable):
    """A new session is refused one kind of request."""


class Stopped(Exception):
    """The queue was closed. It unwinds a thread, and leaves its job recorded."""


def one_line(text: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}..."
