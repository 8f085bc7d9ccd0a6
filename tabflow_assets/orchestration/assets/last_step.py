"""Fails a run in which a day failed.

A table's own step must not raise for a bad day, since Dagster would then skip all that follows it.
So a check, which nothing depends on, raises in its place.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import dagster as dg

from tabflow_assets.orchestration.events import FAILURE_KEY
from tabflow_assets.orchestration.keys import name_of

CHECK_NAME = "no_day_failed"


def last_step(keys: Sequence[dg.AssetKey]) -> dg.AssetChecksDefinition:
    description = "Every day that the last run tried was published."
    specs = [dg.AssetCheckSpec(CHECK_NAME, asset=key, description=description) for key in keys]

    @dg.multi_asset_check(name=CHECK_NAME, specs=specs, can_subset=True)
    def check(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        failures = _failures(context)
        selected = sorted(check.asset_key for check in context.selected_asset_check_keys)
        for key in selected:
            yield dg.AssetCheckResult(
                asset_key=key,
                check_name=CHECK_NAME,
                passed=not failures[key],
                description=failures[key][0] if failures[key] else None,
                metadata={"failed days": len(failures[key])},
            )
        if failed := [f"{name_of(key)}: {failures[key][0]}" for key in selected if failures[key]]:
            raise dg.Failure("\n".join(failed), allow_retries=False)

    return check


def _failures(context: dg.AssetCheckExecutionContext) -> dict[dg.AssetKey, list[str]]:
    """From the event log, since the steps may have run in other processes."""
    failures = defaultdict(list)
    kind = dg.DagsterEventType.ASSET_OBSERVATION
    for entry in context.instance.all_logs(context.run.run_id, of_type=kind):
        observation = entry.asset_observation
        if observation and FAILURE_KEY in observation.metadata:
            failures[observation.asset_key].append(str(observation.metadata[FAILURE_KEY].value))
    return failures
