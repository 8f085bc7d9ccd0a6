"""One datasource's passage through one run."""

import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tabflow_assets.model.refresh import RefreshState
from tabflow_assets.model.tableau import Datasource, TableauSettings
from tabflow_assets.planning.cadence import is_urgent
from tabflow_assets.tableau.content import Target
from tabflow_assets.tableau.errors import TableauError
from tabflow_assets.tableau.policy import Tally


@dataclass(eq=False)
class Ticket:
    """Held by one thread at a time: the dispatcher's while it waits, a worker's while it runs."""

    datasource: Datasource
    only_if_due: bool
    state: RefreshState
    """As it was when the datasource was submitted."""
    submitted_at: float = field(default_factory=time.time)
    target: Target | None = None
    not_before: float = 0.0
    """On the monotonic clock."""
    tally: Tally = field(default_factory=Tally)
    jobs_started: int = 0
    job_id: str | None = None
    last_error: TableauError | None = None

    @property
    def name(self) -> str:
        return self.datasource.name

    @property
    def typical_seconds(self) -> float | None:
        typical = self.state.typical_duration
        return None if typical is None else typical.total_seconds()

    def is_urgent(self, settings: TableauSettings) -> bool:
        return is_urgent(self.datasource, self.state, now=datetime.now(UTC), tableau=settings)

    def rank(self, settings: TableauSettings) -> tuple[bool, bool, float]:
        """Deadlines first. Then the longest, so that none is left to run alone at the end."""
        # One that keeps meeting the read limit may be too big for any company. It goes last, or
        # it would drag the level down for all the others.
        suspect = self.tally.read_limit_hits >= 2
        typical = self.typical_seconds
        return not self.is_urgent(settings), suspect, -(math.inf if typical is None else typical)
