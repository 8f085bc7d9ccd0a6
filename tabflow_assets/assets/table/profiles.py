"""A cache of each watched day's counts, so that a day is read once."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime

from tabflow_assets.core.erasure import Mentions
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.table import Table
from tabflow_assets.state.database import StateStore

MOST_VALUES = 1000
NULL_GROUP = "null"


@dataclass(frozen=True)
class Profile:
    version: str
    """Of the day, when it was counted."""
    rows: int
    groups: dict[str, dict[str, int]] = field(default_factory=dict)
    """By column, the rows of each `group_of`. One with too many values is absent."""
    nulls: dict[str, int] = field(default_factory=dict)


def group_of(table: Table, column: str, value: str | None) -> str:
    """Marks a value so that none can pass for NULL, and keeps personal ones out of the state."""
    if value is None:
        return NULL_GROUP
    return f"#{digest_of([column, value])}" if table.is_personal(column) else f"={value}"


class Profiles:
    """A day's stamp names what was last tried: its version, and the watches then set."""

    def __init__(self, state: StateStore) -> None:
        self._state = state

    def note_first_use(self, now: datetime) -> None:
        """Only the first call counts. What is older was built under a state that is lost."""
        self._state.execute(
            "INSERT INTO profiles_since VALUES (1, ?) ON CONFLICT DO NOTHING", [now.isoformat()]
        )

    def since(self, now: datetime) -> datetime:
        """The time of the first use, which is now if none was noted."""
        self.note_first_use(now)
        return datetime.fromisoformat(self._state.execute("SELECT since FROM profiles_since")[0][0])

    def stamps(self, name: str) -> dict[PartitionKey, str]:
        rows = self._state.execute("SELECT day, stamp FROM profiles WHERE name = ?", [name])
        return {PartitionKey.parse(day): stamp for day, stamp in rows}

    def of(self, name: str) -> dict[PartitionKey, tuple[str, Profile]]:
        """With their stamps. A day whose counting failed is absent."""
        rows = self._state.execute(
            "SELECT day, stamp, profile FROM profiles WHERE name = ? AND profile != ''", [name]
        )
        return {
            PartitionKey.parse(d): (stamp, Profile(**json.loads(text))) for d, stamp, text in rows
        }

    def put(self, name: str, days: Mapping[PartitionKey, tuple[str, Profile | None]]) -> None:
        self._state.execute_many(
            "INSERT INTO profiles VALUES (?, ?, ?, ?) ON CONFLICT (name, day) "
            "DO UPDATE SET stamp = excluded.stamp, profile = excluded.profile",
            [
                (name, day.label, stamp, json.dumps(asdict(profile)) if profile else "")
                for day, (stamp, profile) in days.items()
            ],
        )

    def forget_values(self, name: str, columns: Collection[str], mentions: Mentions) -> None:
        """Drops the counts of erased people's values in these columns, which are in lower case."""
        changed = {}
        for day, (stamp, profile) in self.of(name).items():
            kept = {
                column: {group: n for group, n in own.items() if mentions.scrubbed(group) == group}
                for column, own in profile.groups.items()
                if column.lower() in columns
            }
            if (groups := profile.groups | kept) != profile.groups:
                changed[day] = stamp, replace(profile, groups=groups)
        self.put(name, changed)

    def rename(self, old: str, new: str) -> None:
        with self._state.transaction():
            self.forget(new)
            self._state.execute("UPDATE profiles SET name = ? WHERE name = ?", [new, old])

    def forget(self, name: str) -> None:
        self._state.execute("DELETE FROM profiles WHERE name = ?", [name])
