"""Files as a storage root lists them."""

from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class StoredFile:
    path: str
    """From the root's name on, as users write it: `landing/ads/dt=2026-01-01/a.csv`."""
    size: int
    digest: str
    """Equal for equal bytes. It starts with its method, as in `sha256:...`."""
    modified: datetime
    generation: str = ""
    """Names one write, so that a reader can tell that the file was replaced since."""
    md5: str | None = None
    """Tells apart files whose digest is only a checksum, where the root knows it."""


@dataclass(frozen=True, slots=True)
class Arrival:
    """What has come for one day of a lake table."""

    where: str
    """The pattern that its files match."""
    files: tuple[StoredFile, ...] = ()
    has_marker: bool = False
    unfinished: bool = False
    """More is known to be coming, whatever the clock says."""
    missing_reason: str | None = None
    """Why there is no file, where more can be said than that none has come."""
    is_lost: bool = False
    """Whether no file will ever come for it."""
    present: Container[str] = field(default=(), compare=False, repr=False)
    """The paths around it, those that do not count included."""
    fault: str | None = None
    """Why these files cannot be trusted as they stand. It fails the day."""
    deliveries: tuple[tuple[StoredFile, ...], ...] = ()
    """With `keep: latest`, all to choose from, by their time stamps. `files` is the last."""
    by_folder: bool = False
    """Whether each of those is a folder, and not one file."""
    being_written: str | None = None
    """One of its files that is not whole yet."""

    @property
    def every_file(self) -> list[StoredFile]:
        """Also those of the deliveries that a later one replaces."""
        return [file for own in self.deliveries or [self.files] for file in own]


class Outlook(NamedTuple):
    """What the asset that lands a day's files knows of them."""

    unfinished: bool
    missing_reason: str | None
