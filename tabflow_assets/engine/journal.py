"""Writes what a run did into the history."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import BuildRecord, Records
from tabflow_assets.engine.results import AssetResult
from tabflow_assets.engine.session import Session
from tabflow_assets.project.git_history import Checkout, checkout_of
from tabflow_assets.state.history import BUILD, REFRESH, RESTATEMENT, Entry, History

_MOST_FILES = 5


class Journal:
    def __init__(self, session: Session) -> None:
        self._session = session

    def note_builds(
        self,
        result: AssetResult,
        reasons: Mapping[PartitionKey, str],
        before: Records,
        run_id: str,
    ) -> None:
        """`reasons` has the partitions that were just done. The caller holds the asset's lock."""
        session, name, after = self._session, result.name, result.records or {}
        now, entries = session.now(), []
        for key, reason in reasons.items():
            old, new = before.get(key), after.get(key)
            kind, details = BUILD, self._checkout.details_of(name) | differences(old, new)
            if new and len(new.restatements) > len(old.restatements if old else ()):
                kind, (_, details["by"], reason) = RESTATEMENT, new.restatements[-1]
            entries.append(
                Entry(
                    name,
                    key,
                    new.built_at if new else now,
                    kind,
                    reason,
                    rows_before=old.rows if old else None,
                    rows_after=result.done[key].rows,
                    changed=not (old and new and old.version == new.version),
                    run_id=run_id,
                    details=details,
                )
            )
        History(session.state).add(entries)

    def note_job(self, name: str, reason: str) -> None:
        details = self._checkout.details_of(name)
        entry = Entry(name, WHOLE, self._session.now(), REFRESH, reason, details=details)
        History(self._session.state).add([entry])

    @cached_property
    def _checkout(self) -> Checkout:
        return checkout_of(self._session.project.folder)


def differences(old: BuildRecord | None, new: BuildRecord | None) -> dict[str, Any]:
    """Every cause that two records show, where a plan's reason gives only the first."""
    if new is None:
        return {}
    had = {(file.path, file.digest) for file in old.files} if old else set()
    paths = {file.path for file in new.files}
    found = {
        "definition": new.definition,
        "definition_changed": old is not None and old.definition != new.definition,
        "files": _few([file.path for file in new.files if (file.path, file.digest) not in had]),
        "files_gone": _few(sorted({path for path, _ in had} - paths)),
        "inputs": [
            name
            for name, seen in new.inputs.items()
            if old and (name not in old.inputs or old.inputs[name].digest != seen.digest)
        ],
    }
    return {key: value for key, value in found.items() if value}


def _few(paths: Sequence[str]) -> list[str]:
    more = len(paths) - _MOST_FILES
    return [*paths[:_MOST_FILES], *([f"and {more} more"] if more > 0 else [])]
