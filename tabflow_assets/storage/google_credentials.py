"""An environment's Google credentials. Nothing here changes the process's environment."""

import json
import warnings
from pathlib import Path

import google.auth
from google.auth import impersonated_credentials
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import service_account

from tabflow_assets.core.bigquery import BigQuerySettings
from tabflow_assets.core.errors import TransientError

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
SIGN_IN_ADVICE = (
    "Run `gcloud auth application-default login`, or set bigquery.credentials in tabflow.yaml "
    "(or GOOGLE_APPLICATION_CREDENTIALS) to a service account's key file."
)


def google_credentials(settings: BigQuerySettings | None, folder: Path) -> Credentials:
    """The key file's account or the default one, or the account that it impersonates."""
    if settings and settings.credentials:
        own = _from_key_file(folder / Path(settings.credentials).expanduser())
    else:
        own = _default()
    if settings and settings.impersonate:
        return impersonated_credentials.Credentials(own, settings.impersonate, _SCOPES)
    return own


def sign_in_advice(settings: BigQuerySettings | None) -> str:
    if settings and settings.impersonate:
        return (
            f"To act as {settings.impersonate}, your own account needs "
            f"roles/iam.serviceAccountTokenCreator on it. To sign in as yourself: {SIGN_IN_ADVICE}"
        )
    return SIGN_IN_ADVICE


def _default() -> Credentials:
    try:
        with warnings.catch_warnings():
            # About quota projects, which do not apply: a job is billed to its own project.
            warnings.simplefilter("ignore", UserWarning)
            credentials: Credentials = google.auth.default(_SCOPES)[0]
    except GoogleAuthError:
        raise TransientError(f"No usable Google credentials were found. {SIGN_IN_ADVICE}") from None
    return credentials


def _from_key_file(path: Path) -> Credentials:
    try:
        key = json.loads(path.read_bytes())
        credentials: Credentials = service_account.Credentials.from_service_account_info(
            key, scopes=_SCOPES
        )
    except OSError as error:
        raise TransientError(
            f"bigquery.credentials names {path}, which cannot be read: {error.strerror}. "
            "Set it to a service account's key file."
        ) from None
    except (GoogleAuthError, ValueError, TypeError, AttributeError):
        # The library's own message may quote the key.
        raise TransientError(
            f"bigquery.credentials names {path}, which is not a service account's JSON key. "
            "For any other kind of credentials, set GOOGLE_APPLICATION_CREDENTIALS instead."
        ) from None
    return credentials
