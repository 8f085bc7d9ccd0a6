"""Turns the reasons that BigQuery gives into our errors, so that no caller parses messages."""

import re
from collections.abc import Mapping

from tabflow_assets.core.errors import DataError, Refusal, TabflowError, TransientError

JOB_ROLE = "roles/bigquery.jobUser"
WRITE_ROLE = "roles/bigquery.dataEditor"
READ_ROLE = "roles/bigquery.dataViewer"
STRAY_ROW = "tabflow_stray_row"
"""Our SQL fails with this, and then the day, on a row outside the days asked for."""

# Less data may succeed where a query runs out of resources, so its range is worth splitting.
_FAULTS_OF_THE_DATA = {"invalid", "invalidQuery", "resourcesExceeded", "responseTooLarge"}
_LASTING = {"billingNotEnabled", "billingTierLimitExceeded", "bytesBilledLimitExceeded", "timeout"}
TIMEOUT_ADVICE = "If it needs longer, raise bigquery.job_timeout in tabflow.yaml."
_REASONS_IN_SCRIPTS = {
    "Access Denied:": "accessDenied",
    "Exceeded rate limits": "jobRateLimitExceeded",
    "Job exceeded rate limits": "jobRateLimitExceeded",
    "Quota exceeded:": "quotaExceeded",
    "Query exceeded limit for bytes billed": "bytesBilledLimitExceeded",
}
_STRAY_DAY = rf"{STRAY_ROW} ([\w-]+)"
_ADVICE = {
    "billingNotEnabled": "Link a billing account to the project: the sandbox allows no DML.",
    "billingTierLimitExceeded": "It computes too much for its bytes. Look for a cross join.",
    "bytesBilledLimitExceeded": (
        "That statement was not billed. Build fewer days with --from and --to, filter on the "
        "partition column, or raise bigquery.maximum_bytes_billed in tabflow.yaml."
    ),
    "notFound": "Check bigquery.project, location and datasets in tabflow.yaml.",
    "quotaExceeded": "A quota is used up, which lasts ten minutes or more. Run again later.",
    "timeout": TIMEOUT_ADVICE,
}
_ROLES = [
    (r"bigquery\.jobs\.create", f"{JOB_ROLE} on the project"),
    (r"datasets\.create", f"{WRITE_ROLE} on the project, unless you create the datasets yourself"),
    (r"storage\.", "roles/storage.objectViewer and roles/storage.legacyBucketReader on the bucket"),
    (r"jobs\.listAll", "roles/bigquery.resourceViewer on the project"),
    (r"tables\.(setCategory|setIamPolicy)", "roles/bigquery.dataOwner on that dataset"),
    (r"(?i)row.level|row access", "a row access policy with FILTER USING (TRUE) on that table"),
    (r"taxonomies\.get", "roles/datacatalog.viewer on the taxonomy of that policy tag"),
    (r"policy tag", "roles/datacatalog.categoryFineGrainedReader on that policy tag"),
    (r"tables\.(create|update|delete)", f"{WRITE_ROLE} on that dataset"),
    (r"", f"{WRITE_ROLE} on each dataset that Tabflow writes, and {READ_ROLE} on those it reads"),
]


class Rejected(DataError):
    """BigQuery found fault with a statement or with the rows. Its message may quote values."""

    def __init__(self, message: str, link: str = "") -> None:
        super().__init__(message)
        self.link = link


class UnfitColumn(Rejected):
    """An INSERT's query gives a column another type."""


class StrayRow(Rejected):
    @property
    def day(self) -> str:
        return str(re.findall(_STRAY_DAY, str(self))[0])


class TransactionConflict(Rejected):
    """BigQuery cancelled it because another changed the same table, so it may be sent again."""


_REJECTIONS = {
    "cannot be inserted into column": UnfitColumn,
    _STRAY_DAY: StrayRow,
    "(?i)concurrent update|transaction conflict|failed to commit": TransactionConflict,
}


class AccessDenied(Refusal):
    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".rstrip())
        self.cause = cause
        """What BigQuery said, without our advice."""


def reason_of_job(error: Mapping[str, str]) -> str:
    """A script may report its statement's fault as an invalid query, whatever that was."""
    reason, message = error.get("reason", ""), error.get("message", "")
    if reason == "stopped" and "timed out" in message:
        return "timeout"
    # Only its first words count, since the rest may quote a value.
    message = message.removeprefix("Query error: ")
    hidden = (own for sign, own in _REASONS_IN_SCRIPTS.items() if message.startswith(sign))
    return next(hidden, reason) if reason == "invalidQuery" else reason


def reason_of_status(status: int | None) -> str:
    """For a refusal that names no reason."""
    return {403: "accessDenied", 404: "notFound"}.get(status or 0, "")


def failure(reason: str, message: str, link: str = "") -> TabflowError:
    message = message.rstrip(".")
    if reason in _FAULTS_OF_THE_DATA:
        kinds = (kind for sign, kind in _REJECTIONS.items() if re.search(sign, message))
        return next(kinds, Rejected)(f"{message}.", link)
    advice = _ADVICE.get(reason, "")
    if reason == "accessDenied":
        role = next(role for sign, role in _ROLES if re.search(sign, message))
        return AccessDenied(f"BigQuery: {message}.", f"The account needs {role}.")
    kind = Refusal if reason in _LASTING else TransientError
    return kind(" ".join(filter(None, [f"BigQuery: {message}.", advice, link])))
