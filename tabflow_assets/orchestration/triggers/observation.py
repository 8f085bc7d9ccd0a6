"""A sensor that records the state of each datasource in Tableau as an observation."""

import json
import time

import dagster as dg

from tabflow_assets.model.clock import is_ahead
from tabflow_assets.model.errors import TabflowError
from tabflow_assets.model.project import Project
from tabflow_assets.model.tableau import TableauSettings
from tabflow_assets.operations.session import Session
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.tableau.errors import SiteUnusable

# A look costs about four requests however many datasources there are, and none is a job query.
_SECONDS_BETWEEN_LOOKS = 300
# A wrong password, sent at every look, would lock its account.
_SECONDS_AFTER_A_REFUSAL = 3600
_CURSOR_FORMAT = 1


def observation_sensor(project: Project, settings: TableauSettings) -> dg.SensorDefinition:
    @dg.sensor(
        name="tableau_observation",
        description="Records each datasource's last refresh, failure count and suspension.",
        minimum_interval_seconds=_SECONDS_BETWEEN_LOOKS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def observe(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        from tabflow_assets.operations.unattended.observe_tableau import observe_datasources

        cursor = json.loads(context.cursor or "{}")
        known = cursor["facts"] if cursor.get("format") == _CURSOR_FORMAT else {}
        not_before, now = cursor.get("not_before", 0), time.time()
        if now < not_before and not is_ahead(not_before - _SECONDS_AFTER_A_REFUSAL, now):
            return dg.SkipReason(cursor["reason"])
        try:
            with Session(project) as session:
                changes = observe_datasources(session, settings, known)
        except TabflowError as error:
            reason = f"Tableau could not be observed: {error}"
            if isinstance(error, SiteUnusable):
                later = time.time() + _SECONDS_AFTER_A_REFUSAL
                context.update_cursor(_cursor(known, not_before=later, reason=reason))
            return dg.SkipReason(reason)
        for warning in changes.warnings:
            context.log.warning(warning)
        facts = {name: changes.facts.get(name, known.get(name)) for name in project.datasources}
        return dg.SensorResult(
            asset_events=[
                dg.AssetObservation(asset_key(name), metadata=metadata)
                for name, metadata in changes.facts.items()
            ],
            cursor=_cursor(facts),
        )

    return observe


def _cursor(facts: object, **more: object) -> str:
    return json.dumps({"format": _CURSOR_FORMAT, "facts": facts, **more})
