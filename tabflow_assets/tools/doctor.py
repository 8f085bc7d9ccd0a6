"""Tries every connection and permission, and changes nothing."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from tabflow_assets.assets.extraction.fetch import diagnose_extraction
from tabflow_assets.core.errors import Finding, TabflowError, TransientError
from tabflow_assets.core.export import Export, handoff_folder
from tabflow_assets.core.project import Project
from tabflow_assets.engine.session import Session
from tabflow_assets.storage.gcs import READ_ROLE, WRITE_ROLE, GcsRoot
from tabflow_assets.tools.doctor_tableau import diagnose_tableau
from tabflow_assets.warehouse.bigquery.diagnosis import Diagnosis, tried
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse

_TO_READ = dict.fromkeys(["storage.objects.list", "storage.objects.get"], READ_ROLE)
_TO_WRITE = dict.fromkeys(["storage.objects.create", "storage.objects.delete"], WRITE_ROLE)
_TO_LOAD_DIRECTLY = {"storage.buckets.get": "roles/storage.legacyBucketReader"}
_WRITING = {"storage.objects.create", "storage.objects.delete"}
Examination = Callable[[Session], Iterable[Finding]]


def diagnose_google(session: Session) -> Iterator[Finding]:
    project = session.project
    if project.environment.bigquery and isinstance(session.warehouse, BigQueryWarehouse):
        yield from Diagnosis(project, session.warehouse).findings()
    for name, location in project.environment.storage.items():
        if location.startswith("gs://"):
            yield tried(f"Storage root {name}", partial(_try_bucket, session, name, location))


def _try_bucket(session: Session, name: str, location: str) -> str:
    root = session.storage.root_of(name)
    assert isinstance(root, GcsRoot)
    # A prefix that matches nothing, since the bucket may hold millions of objects.
    root.list(f"{name}/.tabflow-doctor", lambda path: False)
    needed = _needed_permissions(session.project, name)
    if (lacking := root.lacking(list(needed))) is None:
        return f"{location} can be listed. Its server does not say what else is allowed."
    if lacking:
        roles = " and ".join(sorted({needed[permission] for permission in lacking}))
        raise TransientError(
            f"The account lacks {', '.join(sorted(lacking))} on {location}. "
            f"Give it {roles} on the bucket."
        )
    return f"{location} can be {'written' if WRITE_ROLE in needed.values() else 'read'}."


def _needed_permissions(project: Project, root: str) -> dict[str, str]:
    """Each with the role that grants it."""
    loaded = [
        table.settings
        for table in project.tables.values()
        if table.settings.load and table.settings.load.path.partition("/")[0] == root
    ]
    exported = any(e.settings.to.partition("/")[0] == root for e in project.exports.values())
    needed = dict(_TO_READ)
    if exported or any(settings.extract for settings in loaded):
        needed |= _TO_WRITE
    if any(settings.bigquery.direct_load == "always" for settings in loaded):
        needed |= _TO_LOAD_DIRECTLY
    return needed


def diagnose_handoffs(session: Session) -> Iterator[Finding]:
    for export in session.project.exports.values():
        yield _sending(session, export)
    for table in session.project.tables.values():
        if table.settings.load and table.settings.load.handoff:
            yield from _receiving(session, table.name, handoff_folder(table.settings.load.path))


def _sending(session: Session, export: Export) -> Finding:
    place, read, write = _roles(session, export.folder)
    return Finding(
        f"Hand-off {export.name}",
        "ok",
        f"This side needs {write} on {place}, and no role in the receiver's project.\n"
        f"The receiver needs {read} on it, and no role in this project.",
    )


def _receiving(session: Session, name: str, folder: str) -> Iterator[Finding]:
    place, read, write = _roles(session, folder)
    yield Finding(
        f"Hand-off {name}",
        "ok",
        f"This side needs {read} on {place}, and no role in the owner's project.\n"
        f"The owner needs {write} on it, and no role in this project.",
    )
    root = session.storage.root_of(folder)
    lacking = root.lacking(sorted(_WRITING)) if isinstance(root, GcsRoot) else None
    if lacking is not None and (held := sorted(_WRITING - lacking)):
        yield Finding(
            f"Hand-off {name}",
            "warning",
            f"This account has {', '.join(held)} on {place}, so it could alter what the owner "
            f"hands over. It needs only {read}.",
        )


def _roles(session: Session, folder: str) -> tuple[str, str, str]:
    """The place, and what reading and writing it take."""
    location = session.project.environment.storage[folder.partition("/")[0]]
    bucket = "/".join(location.partition("?")[0].split("/")[:3])
    if location.startswith("s3://"):
        read = "s3:ListBucket, s3:GetObject"
        return bucket, read, f"{read}, s3:PutObject, s3:DeleteObject"
    if location.startswith("gs://"):
        return bucket, READ_ROLE, WRITE_ROLE
    return f"the bucket that will replace {location}", READ_ROLE, WRITE_ROLE


def diagnose(session: Session) -> Iterator[Finding]:
    examinations: dict[str, Examination] = {
        "State": _state,
        "Folders": _other_roots,
        "Google Cloud": diagnose_google,
        "Hand-offs": diagnose_handoffs,
        "Sources": _sources,
        "Tableau": diagnose_tableau,
    }
    for subject, examine in examinations.items():
        try:
            yield from examine(session)
        except TabflowError as error:
            yield Finding(subject, "error", str(error))


def _state(session: Session) -> Iterator[Finding]:
    session.state.execute("SELECT 1")
    place = "Postgres" if session.project.environment.state else session.project.home / "state.db"
    yield Finding("State", "ok", f"{place} answers.")


def _other_roots(session: Session) -> Iterator[Finding]:
    for name, location in session.project.environment.storage.items():
        subject = f"Storage root {name}"
        if location.startswith("s3://"):
            try:
                session.storage.root_of(name).list(f"{name}/.tabflow-doctor", lambda _: False)
                yield Finding(subject, "ok", f"{location} can be listed.")
            except TabflowError as error:
                yield Finding(subject, "error", str(error))
        elif "://" not in location:
            folder = session.project.resolve(location)
            if folder.is_dir():
                yield Finding(subject, "ok", f"{folder} exists.")
            else:
                yield Finding(subject, "warning", f"{folder} is no folder, so its tables wait.")


def _sources(session: Session) -> Iterator[Finding]:
    return (diagnose_extraction(session, table) for table in session.project.extractions.values())
