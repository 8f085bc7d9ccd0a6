"""Tries every connection and permission, and changes nothing."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from tabflow_assets.assets.datasource.incremental import find_target
from tabflow_assets.assets.datasource.lineage import SiteLineage, unlisted_notice, unlisted_tables
from tabflow_assets.assets.datasource.outcomes import suspension_notice
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Content, ExtractTask, Target
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.jobs import FIRST_INCREMENTAL_API
from tabflow_assets.assets.datasource.verification import advice_on
from tabflow_assets.assets.extraction.fetch import diagnose_extraction
from tabflow_assets.core.errors import Finding, TabflowError, TransientError
from tabflow_assets.core.export import Export, handoff_folder
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Datasource, titled
from tabflow_assets.engine.session import Session
from tabflow_assets.storage.gcs import READ_ROLE, WRITE_ROLE, GcsRoot
from tabflow_assets.warehouse.bigquery.diagnosis import Diagnosis, tried
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse

_TO_READ = dict.fromkeys(["storage.objects.list", "storage.objects.get"], READ_ROLE)
_TO_WRITE = dict.fromkeys(["storage.objects.create", "storage.objects.delete"], WRITE_ROLE)
_TO_LOAD_DIRECTLY = {"storage.buckets.get": "roles/storage.legacyBucketReader"}
_WRITING = {"storage.objects.create", "storage.objects.delete"}
Examination = Callable[[Session], Iterable[Finding]]
_FIRST_API_WHERE_APPS_READ_JOBS = "3.27"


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


def diagnose_tableau(session: Session) -> Iterator[Finding]:
    project, settings = session.project, session.project.environment.tableau
    if settings is None:
        if project.datasources and project.environment.bigquery:
            yield Finding("Tableau", "warning", "Datasources are skipped. Add a `tableau` section.")
        elif project.datasources:
            yield Finding(
                "Tableau", "ok", "There is no `tableau` section: refreshes are simulated."
            )
        return
    client = TableauClient(project, settings, session.state)
    try:
        yield from _sign_in(client)
    except errors.TableauError as error:
        yield Finding("Tableau sign-in", "error", _sentence(str(error)))
        return
    yield _jobs(client)
    found: dict[str, Content] = {}
    for datasource in project.datasources.values():
        try:
            target = find_target(client, datasource)
        except errors.TableauError as error:
            yield Finding(datasource.title, "error", _sentence(str(error)))
            if isinstance(error, errors.Transient | errors.SiteUnusable):
                return
        else:
            found[datasource.name] = target.content
            yield from _datasource(client, datasource, target)
    if found:
        yield from _optional_services(client, next(iter(found.values())))
        yield from _lineage(project, client, found)


def _sign_in(client: TableauClient) -> Iterator[Finding]:
    settings, subject = client.settings, "Tableau sign-in"
    visible = len(client.catalog.content("datasource"))
    server = client.connection.session.server
    where = f"{settings.server} (API {server.version})"
    yield Finding(subject, "ok", f"Signed in to {where}. Datasources visible: {visible}.")
    if expiry := client.connection.session.expiry_notice():
        yield Finding(subject, "warning", _sentence(expiry))
    address = urlsplit(settings.server)
    if address.scheme == "http" and address.hostname not in ("127.0.0.1", "localhost", "::1"):
        yield Finding(subject, "warning", "The secret travels unencrypted. Use https://.")
    if settings.connected_app and not server.check_at_least_version(
        _FIRST_API_WHERE_APPS_READ_JOBS
    ):
        advice = "On this version a connected app may be unable to read jobs. Prefer a token."
        yield Finding(subject, "warning", advice)


def _jobs(client: TableauClient) -> Finding:
    subject, nothing = "Tableau jobs", str(uuid.uuid4())
    try:
        # Only someone who may read jobs is told that this one does not exist.
        client.jobs.read(nothing)
    except errors.Forbidden as error:
        return Finding(
            subject,
            "warning",
            f"This user may not read every job: {error}. A refresh fails unless its job can be "
            "read, so try `tabflow refresh NAME`, and if need be sign in as a site administrator.",
        )
    except errors.TableauError as error:
        if isinstance(error, errors.Transient | errors.SiteUnusable):
            return Finding(subject, "error", _sentence(str(error)))
    try:
        client.jobs.find_active(nothing)
    except errors.Transient as error:
        return Finding(subject, "error", _sentence(str(error)))
    if client.jobs.can_list:
        return Finding(subject, "ok", "This user may read and list jobs, as an administrator.")
    return Finding(
        subject,
        "warning",
        "This user may not list jobs, so is no administrator. It can refresh only what it owns "
        "or was granted, and a start with no reply takes longer to settle.",
    )


def _datasource(client: TableauClient, datasource: Datasource, target: Target) -> Iterator[Finding]:
    name, content = titled(datasource.name, target.content.name), target.content
    kind = "incremental" if target.incremental else "full"
    how = f"its {kind} task" if target.task else f"a direct {kind} refresh, as it has no such task"
    yield Finding(name, "ok", f"It is {content}, refreshed by {how}.")
    if target.caution:
        yield Finding(name, "warning", _sentence(target.caution))
    yield from (Finding(name, level, text) for level, text in _kind(client, datasource, target))
    user_id = client.connection.session.server.user_id
    if not client.jobs.can_list and content.owner_id not in (None, user_id):
        advice = "Make this user its owner or an administrator, or grant it Extract Refresh."
        yield Finding(name, "warning", f"Someone else owns it, so a start may be refused. {advice}")
    for task in client.catalog.tasks_of(content):
        if task.suspended:
            yield Finding(name, "warning", _sentence(suspension_notice(task)))
        elif task.schedule:
            yield Finding(
                name,
                "warning",
                f"Tableau also refreshes it on its own schedule ({task.schedule}). Those jobs "
                "compete with ours, outside `max_concurrent`. "
                + _how_to_stop(client, datasource, task),
            )
    if verify := datasource.settings.verify:
        try:
            client.extracts.measure(content, verify)
        except errors.Throttled as error:
            yield Finding(name, "warning", f"`verify` was not tried: {error}. {advice_on(error)}.")
        except errors.TableauError as error:
            yield Finding(name, "error", f"It cannot be verified: {error}. {advice_on(error)}.")


def _needs_no_task(client: TableauClient) -> bool:
    """Whether an incremental refresh can be started without one."""
    return bool(client.connection.session.server.check_at_least_version(FIRST_INCREMENTAL_API))


def _kind(
    client: TableauClient, datasource: Datasource, target: Target
) -> Iterator[tuple[Literal["warning", "error"], str]]:
    is_unsaid, file = datasource.settings.says_incremental is None, datasource.file
    if target.incremental and not (target.task or _needs_no_task(client)):
        yield "error", "On this version an incremental refresh needs an incremental task. Add one."
    elif is_unsaid and target.incremental and not target.task:
        yield (
            "warning",
            (
                "It has been an incremental extract, so it is never refreshed in full. "
                f"Confirm that with `incremental: true` in {file}, or write false."
            ),
        )
    elif is_unsaid and not target.incremental and any(task.incremental for task in target.tasks):
        yield (
            "warning",
            (
                "It has an incremental task too, but every refresh is a full one. To read less, "
                f"write `incremental: true` and `full_every: 7d` in {file}."
            ),
        )


def _how_to_stop(client: TableauClient, datasource: Datasource, task: ExtractTask) -> str:
    """An incremental task may be the only record of the extract's kind, or the only way in."""
    if task.incremental and not _needs_no_task(client):
        return "Suspend the schedule, but keep the task: this version needs it for increments."
    if task.incremental and datasource.settings.says_incremental is None:
        return (
            f"Suspend the schedule, but keep the task until {datasource.file} sets `incremental`, "
            "since only the task shows that the extract is incremental."
        )
    return "Suspend the schedule, or delete the task: Tabflow needs neither."


def _lineage(
    project: Project, client: TableauClient, found: Mapping[str, Content]
) -> Iterator[Finding]:
    if not (project.tables and client.metadata.is_on):
        return
    try:
        read = SiteLineage(project, client.metadata).tables_read(list(found.values()))
    except errors.TableauError as error:
        yield Finding("Tableau Metadata API", "warning", f"`reads` was not checked: {error}.")
        return
    for name, content in found.items():
        if unlisted := unlisted_tables(project.datasources[name], read[content.id]):
            notice = unlisted_notice(project.datasources[name], unlisted)
            yield Finding(titled(name, content.name), "warning", _sentence(notice))


def _optional_services(client: TableauClient, sample: Content) -> Iterator[Finding]:
    client.metadata.extract_times([sample])
    if not client.metadata.is_on:
        effect = "It is off, so `reads` is not checked, and others' refreshes are not observed."
        yield Finding("Tableau Metadata API", "warning", effect)
    if client.settings.quality_warnings and sample.kind == "datasource":
        try:
            client.quality_warnings.ours(sample)
        except errors.TableauError as error:
            advice = "They need Data Management, with Catalog on. Or remove `quality_warnings`."
            yield Finding("Tableau quality warnings", "warning", f"{error}. {advice}")


def _sentence(text: str) -> str:
    return f"{text}." if text.startswith("http") else f"{text[:1].upper()}{text[1:]}."
