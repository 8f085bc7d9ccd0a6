"""What can be wrong with a value, a row or a file, and how it is worded."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tabflow_assets.core.errors import DataError, TabflowError

REDELIVER = "Correct the file and deliver it again."
_LONGEST_SHOWN = 60


class BadValue(Exception):
    """Raised by parsers, which know the value but not where it stands."""

    def __init__(
        self, cause: str, *, declare: str = "", setting: str = "", in_python: str = ""
    ) -> None:
        self.cause = cause
        """Continues a sentence whose subject is the value."""
        self.declare = declare
        """A declaration of the column that would hold the value."""
        self.setting = setting
        """A change to `load` under which it would be read."""
        self.in_python = in_python
        """How a `.py` table's function can put it right."""


class Fault(Exception):
    """A fault at one place. Raised, it stops the file; kept with a row, it rejects that row."""

    def __init__(
        self,
        cause: str,
        fix: str = REDELIVER,
        *,
        line: int | None = None,
        column: str | None = None,
        rejectable: bool = True,
    ) -> None:
        self.cause = cause
        self.fix = fix
        self.line = line
        self.record: int | None = None
        self.column = column
        self.rejectable = rejectable

    @property
    def reason(self) -> str:
        return self.cause if self.column is None else f"column {quoted(self.column)}: {self.cause}"

    def as_error(self, file: str, unit: str = "line", note: str = "") -> DataError:
        place = [file]
        if self.line is not None:
            place.append(f"{unit} {self.line}")
        if self.record is not None:
            place.append(f"record {self.record}")
        if self.column is not None:
            place.append(f"column {quoted(self.column)}")
        body = "\n".join(filter(None, [self.cause, self.fix, note]))
        return DataError(f"{', '.join(place)}:\n  " + body.replace("\n", "\n  "))


@contextmanager
def reporting_damage(subject: str) -> Iterator[None]:
    """For the libraries of binary formats, which let through whatever their own layers raise."""
    try:
        yield
    except (Fault, TabflowError, MemoryError):
        raise
    except Exception:
        raise Fault(
            f"The {subject} is cut off or damaged.",
            "Deliver it again, whole. If it was still being written, have it renamed into place.",
        ) from None


def quoted(text: str) -> str:
    """Short, on one line, and with nothing that a terminal would act on."""
    cut = text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."
    literal = json.dumps(cut, ensure_ascii=False)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in literal)


def shown(value: object) -> str:
    """A value as the subject of a sentence."""
    if isinstance(value, Mapping):
        return "An object"
    if isinstance(value, list):
        return "An array"
    if isinstance(value, bytes):
        return "A binary value"
    return quoted(str(value).lower() if isinstance(value, bool) else str(value))
