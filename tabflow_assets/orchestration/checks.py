"""An asset's checks as Dagster shows them: each stays failed while what it found stands."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

import dagster as dg

from tabflow_assets.core.partitions import PartitionKey, named
from tabflow_assets.core.records import Failure, Records, digest_of
from tabflow_assets.engine.results import AssetResult
from tabflow_assets.monitoring.verdicts import Level, Verdict
from tabflow_assets.orchestration.events import STATE_TAG, as_markdown, gist
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.orchestration.private import (
    AssetCheckEvaluationTargetMaterializationData,
    replace_fields,
)
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore

UP_TO_DATE = "up_to_date"
_MOST_SHOWN = 20
_Severity = dg.AssetCheckSeverity


def targeted(
    instance: dg.DagsterInstance, evaluation: dg.AssetCheckEvaluation
) -> dg.AssetCheckEvaluation:
    """The UI shows an evaluation only while it is about the asset's latest materialization."""
    for latest in instance.fetch_materializations(evaluation.asset_key, limit=1).records:
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
        )
        return replace_fields(evaluation, target_materialization_data=target)
    return evaluation


class _UpToDateSpec(dg.AssetCheckSpec):
    def get_python_identifier(self) -> str:
        """Names its output, which must be ASCII although a datasource's key need not be."""
        return f"{UP_TO_DATE}_{digest_of(self.asset_key.path)}"


def up_to_date_spec(name: str) -> dg.AssetCheckSpec:
    description = "Whether it is up to date, and if not why, as `tabflow status` would say."
    return _UpToDateSpec(UP_TO_DATE, asset=asset_key(name), description=description)


def up_to_date(name: str, verdict: Verdict, *, blocking: bool = False) -> dg.AssetCheckEvaluation:
    """Re-execution from asset failure takes the assets whose `blocking` evaluations failed."""
    return dg.AssetCheckEvaluation(
        asset_key(name),
        UP_TO_DATE,
        passed=verdict.level is Level.FINE,
        severity=_Severity.WARN if verdict.level is Level.BEHIND else _Severity.ERROR,
        description="\n\n".join([f"**{verdict.answer}**", *map(as_markdown, verdict.causes)]),
        blocking=blocking,
    )


def verdict_observation(name: str, verdict: Verdict) -> dg.AssetObservation:
    """Puts the answer among the events of an asset that has no partitions to look at."""
    answer = "yes" if verdict.level is Level.FINE else "no"
    why = "\n".join(verdict.causes) or "Nothing is amiss."
    return dg.AssetObservation(
        asset_key(name),
        metadata={"up to date": answer, "why": why},
        tags={STATE_TAG: gist(answer, why)},
    )


class _Finding(NamedTuple):
    label: str
    message: str
    attempt: str
    """Of the build that it stopped, if it stopped one. It stands while that failure does."""
    version: str
    """Or else of the stored rows that it was found in. It stands while they do."""


class Findings:
    """What one asset's checks have found. It is kept in the state, to outlast Dagster's storage."""

    def __init__(self, state: StateStore, name: str, descriptions: Mapping[str, str]) -> None:
        self._name, self._descriptions = name, descriptions
        self._cache = Cache(state, f"findings {name}")
        entries = self._cache.entries() if descriptions else {}
        # A check whose settings have changed is another check.
        self._found = {
            check: [_Finding(*finding) for finding in json.loads(text)]
            for check, (description, text) in entries.items()
            if descriptions.get(check) == description
        }

    def has_run(self, check: str) -> bool:
        return check in self._found

    def note(
        self,
        result: AssetResult,
        keys: Collection[PartitionKey],
        failures: Mapping[PartitionKey, Failure],
        records: Records,
    ) -> None:
        """Takes in what was found in the stored rows of `keys`, and in the builds that failed."""
        stored, tried, changed = {key.label for key in keys}, {k.label for k in result.failed}, {}
        for check in self._descriptions.keys() & result.checks.keys():
            before, (notices, only_warns) = self._found.get(check), result.checks[check]
            found = [
                finding
                for finding in (() if only_warns else before or ())
                if finding.label not in (tried if finding.attempt else stored)
                and _stands(finding, failures, records)
            ]
            for key, message in notices:
                if not only_warns and key in result.failed and key in failures:
                    found.append(_Finding(key.label, message, failures[key].attempt, ""))
                else:
                    version = records[key].version if key in records else ""
                    found.append(_Finding(key.label, message, "", version))
            if found != before:
                self._found[check] = found
                changed[check] = self._descriptions[check], json.dumps(found)
        if changed:
            self._cache.put(changed)

    def evaluation(
        self,
        check: str,
        failures: Mapping[PartitionKey, Failure],
        records: Records,
        *,
        only_warns: bool,
    ) -> dg.AssetCheckEvaluation:
        messages: dict[PartitionKey, list[str]] = {}
        for finding in self._found.get(check, ()):
            if _stands(finding, failures, records):
                messages.setdefault(PartitionKey.parse(finding.label), []).append(finding.message)
        description = f"It found faults in {named(self._name, messages)}."
        if not messages:
            description = "It found nothing." if self.has_run(check) else "It has yet to see rows."
        return dg.AssetCheckEvaluation(
            asset_key(self._name),
            check,
            passed=not messages,
            metadata={k.label: " ".join(messages[k]) for k in sorted(messages)[-_MOST_SHOWN:]},
            severity=_Severity.WARN if only_warns else _Severity.ERROR,
            description=description,
            # It has held back its own partitions already, and the others may go on.
            blocking=False,
        )


def _stands(finding: _Finding, failures: Mapping[PartitionKey, Failure], records: Records) -> bool:
    key = PartitionKey.parse(finding.label)
    if finding.attempt:
        return key in failures and failures[key].attempt == finding.attempt
    return finding.version == (records[key].version if key in records else "")
