"""Errors that users read without a traceback, and the wording that messages share."""

import errno
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tabflow_assets.core.project import Project

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class TabflowError(Exception):
    """The message names the place, the cause and the fix, and holds no secret."""


class UsageError(TabflowError):
    """The request makes no sense for this project. Nothing ran."""


class DataError(TabflowError):
    """A day cannot be built until its inputs or its definition change."""


class TransientError(TabflowError):
    """Something outside the data failed, so the same work may succeed later."""


class Refusal(TransientError):
    """A service will refuse the same work again, until a setting, a role or the work changes."""


class Unobservable(TransientError):
    """What an asset holds cannot be told just now. That stops it and its readers, and no other."""


def disk_failure(error: BaseException) -> TransientError | None:
    """The error in plain words, if it says that a disk takes no more."""
    if not isinstance(error, OSError) or error.errno not in _NO_ROOM:
        return None
    return TransientError(
        f"{error.filename or 'A file'} cannot be written: {os.strerror(error.errno)}. "
        "Make room on the disk, and run again."
    )


def as_failure(error: Exception) -> TabflowError:
    """Lets a fault of our own fail one day, where it would otherwise stop many."""
    if isinstance(error, TabflowError):
        return error
    if failure := disk_failure(error):
        return failure
    logging.getLogger("tabflow").debug("Unexpected failure", exc_info=error)
    return TransientError(f"unexpected {type(error).__name__}: {error}")


@dataclass(frozen=True)
class Problem:
    """One fault, or one warning, about a project file."""

    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}, line {self.line}"
        return f"{place}: {self.message}"


class InvalidProject(UsageError):
    def __init__(self, problems: Iterable[Problem], project: "Project | None" = None) -> None:
        self.problems = tuple(problems)
        self.project = project
        """As much of it as could be read. It must not be run."""
        super().__init__("\n".join(map(str, self.problems)))


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest valid name or lists them."""
    names = list(valid)
    return did_you_mean(name, names) or choose_from(names)


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing if no valid name is near."""
    by_folded = _by_folded(valid)
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.6)
    return f' Did you mean "{by_folded[nearest[0]]}"?' if nearest else ""


def choose_from(valid: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing if there is no name."""
    if not (names := sorted(_by_folded(valid).values())):
        return ""
    return f" Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def _by_folded(names: Iterable[str]) -> dict[str, str]:
    return {name.casefold(): name for name in names}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def require_extra(module: str, extra: str, needed_by: str) -> None:
    if find_spec(module) is None:
        raise UsageError(
            f"{needed_by} needs Tabflow's {extra} extra. "
            f'In your clone of Tabflow, run: pip install -e ".[{extra}]"'
        )


@dataclass(frozen=True)
class Finding:
    subject: str
    """What was tried, such as "Tableau sign-in"."""
    level: Literal["ok", "warning", "error"]
    message: str
    """What happened and, unless it is ok, the fix."""


def unknown_name(name: str, valid: Sequence[str]) -> str:
    in_a_layer = [candidate for candidate in valid if candidate.partition(".")[2] == name]
    hint = f' Did you mean "{in_a_layer[0]}"?' if in_a_layer else suggestion(name, valid)
    return f'This project has nothing named "{name}".{hint}'
