"""A REST API as a source."""

import copy
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import requests

from tabflow_assets.assets.extraction.sources.auth import TokenVault, credentials_for
from tabflow_assets.assets.extraction.sources.http_client import (
    Call,
    HttpClient,
    Refused,
    Retryable,
    origin,
)
from tabflow_assets.assets.extraction.sources.json_lines import parse_exactly, to_json, write_lines
from tabflow_assets.assets.extraction.sources.source import (
    Fetched,
    Redactor,
    is_secret_name,
    secrets_in,
)
from tabflow_assets.core.errors import DataError, TransientError
from tabflow_assets.core.extract import HttpSource, Paging, fill_day
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.table import Table
from tabflow_assets.ingest.values.json_text import RepeatedKey

LARGEST_PAGE_BYTES = 32 << 20
MOST_PAGES = 100_000
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, repr=False)
class PageRequest:
    url: str
    params: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] | None = None

    def call(self) -> Call:
        pairs = [
            (name, item if isinstance(item, str) else to_json(item).strip('"'))
            for name, value in self.params.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        parts = urlsplit(self.url)
        kept = [p for p in parts.query.split("&") if p and p.partition("=")[0] not in self.params]
        url = parts._replace(query="&".join(filter(None, [*kept, urlencode(pairs)]))).geturl()
        if self.body is None:
            return Call(url, self.headers)
        headers = {"Content-Type": "application/json", **self.headers}
        return Call(url, headers, to_json(self.body).encode())

    def with_parameter(self, name: str, value: object) -> "PageRequest":
        """It goes in the body, if there is one and `params` does not list it."""
        if self.body is None or name in self.params:
            return replace(self, params={**self.params, name: value})
        body = parent = copy.deepcopy(self.body)
        *outer, last = name.split(".")
        for key in outer:
            if not isinstance(parent.get(key), dict):
                parent[key] = {}
            parent = parent[key]
        parent[last] = value
        return replace(self, body=body)


@dataclass(frozen=True, repr=False)
class Page:
    reply: Any
    url: str
    link: str | None
    """From the Link header."""


def value_at(value: Any, path: str) -> Any:
    """Follows keys and list positions, as in `data.-1.id`. None if there is nothing there."""
    if path in ("", "."):
        return value
    if isinstance(value, dict) and path in value:  # A key may hold dots: @odata.nextLink.
        return value[path]
    step, _, rest = path.partition(".")
    if isinstance(value, dict):
        return value_at(value.get(step), rest)
    if isinstance(value, list) and step.removeprefix("-").isdecimal():
        return value_at(value[int(step)], rest) if -len(value) <= int(step) < len(value) else None
    return None


class Pager:
    """Walks the pages of one day."""

    def __init__(self, paging: Paging | None, request: PageRequest) -> None:
        self._paging = paging or Paging(by="link")
        self._base = request
        self._pages = self._records = 0
        self._total: int | None = None

    def first(self) -> PageRequest:
        return self._numbered() if self._paging.by in ("page", "offset") else self._base

    def after(self, page: Page, records: int) -> PageRequest | None:
        """The next request, or None once the pages are known to be complete."""
        self._pages += 1
        self._records += records
        self._note_total(page)
        more = self._says_more(page)
        following = None if more is False else self._following(page, records)
        if following is None and more:
            raise DataError(
                f'"{self._paging.more}" says that more pages follow, but the reply leads to none. '
                "Check `paging`."
            )
        if following is None and self._total not in (None, self._records):
            raise TransientError(
                f"the pages held {self._records} records, but the API counted {self._total}. "
                "If they were changing meanwhile, run again; otherwise check `paging`."
            )
        return following

    def _following(self, page: Page, records: int) -> PageRequest | None:
        paging = self._paging
        if paging.by in ("page", "offset"):
            # A short page proves nothing: servers cap the size that was asked for.
            done = not records or (self._total is not None and self._records >= self._total)
            return None if done else self._numbered()
        pointer = value_at(page.reply, paging.next) if paging.next else page.link
        if not pointer:
            return None
        if not isinstance(pointer, str):
            raise DataError(f'"{paging.next}" is not a {paging.by}. Check paging.next.')
        if paging.by == "cursor":
            return self._base.with_parameter(str(paging.param), pointer)
        return self._linked(urljoin(page.url, pointer))

    def _numbered(self) -> PageRequest:
        by_page, first = self._paging.by == "page", self._paging.first
        start = int(by_page) if first is None else first
        number = start + (self._pages if by_page else self._records)
        return self._base.with_parameter(str(self._paging.param), number)

    def _linked(self, url: str) -> PageRequest:
        if origin(url) != origin(self._base.url):
            raise DataError(
                f"the link to the next page leads to {origin(url)}, not {origin(self._base.url)}, "
                "so it was not followed. If the API has moved, change its url."
            )
        # Links carry the query, but often leave out its key.
        linked = dict(parse_qsl(urlsplit(url).query))
        given = dict(parse_qsl(urlsplit(self._base.url).query)) | self._base.params
        keys = {k: v for k, v in given.items() if is_secret_name(k) and k not in linked}
        return replace(self._base, url=url, params=keys)

    def _says_more(self, page: Page) -> bool | None:
        if self._paging.more is None:
            return None
        more = value_at(page.reply, self._paging.more)
        if not isinstance(more, bool):
            raise DataError(
                f'the reply has no true or false at "{self._paging.more}". Check paging.more.'
            )
        return more

    def _note_total(self, page: Page) -> None:
        if self._paging.total is None:
            return
        total = value_at(page.reply, self._paging.total)
        if isinstance(total, str) and total.isdecimal():
            self._total = int(total)
        elif self._total is None and self._records:
            raise DataError(
                f'the reply has no count at "{self._paging.total}". Check paging.total.'
            )


class ApiSource:
    def __init__(self, settings: HttpSource, table: Table, vault: TokenVault) -> None:
        self._settings = settings
        self._table = table
        self._redactor = Redactor(_secrets(settings))
        self._client = HttpClient(settings, self._redactor, show_replies=not table.personal)
        self._credentials = credentials_for(settings, self._client, vault, self._redactor)

    def fetch(self, day: PartitionKey, target: Path) -> Fetched:
        request = self._request(day)
        try:
            if self._settings.records is not None:
                return write_lines(self._pages(request, self._settings.records), target)
            return self._client.send(request.call(), partial(_save, target), self._credentials)
        finally:
            self._client.close()

    def probe(self, day: PartitionKey) -> str:
        request = self._request(day)
        try:
            if self._settings.records is None:
                self._client.send(request.call(), lambda _: None, self._credentials)
                return f"{origin(request.url)} answers."
            records = next(self._pages(request, self._settings.records))
            return f"{origin(request.url)} answers. Records on the first page: {len(records)}."
        finally:
            self._client.close()

    def _request(self, day: PartitionKey) -> PageRequest:
        settings = self._settings
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        parts = [settings.url.get_secret_value(), settings.params, headers, settings.body]
        if day is not WHOLE and self._table.partitioning:
            parts = fill_day(parts, day, self._table.partitioning.zone)
        return PageRequest(*parts)  # type: ignore[arg-type]

    def _pages(self, first: PageRequest, path: str) -> Iterator[list[str]]:
        pager = Pager(self._settings.paging, first)
        request: PageRequest | None = pager.first()
        asked, answered = set[int](), set[int]()
        while request is not None:
            call, number = request.call(), len(asked) + 1
            try:
                asked.add(hash((call.url, call.body)))
                if len(asked) < number or number > MOST_PAGES:
                    raise DataError("the pages lead on without end. Check `paging`.")
                page = self._client.send(call, _read_page, self._credentials)
                lines = [to_json(record) for record in self._records(page, path)]
                if lines and hash(tuple(lines)) in answered:
                    raise DataError(
                        "the API sent an earlier page again, so it may ignore paging.param."
                    )
                answered.add(hash(tuple(lines)))
                request = pager.after(page, len(lines))
            except RecursionError:
                raise DataError(f"Page {number}: the reply is nested too deeply.") from None
            except (DataError, TransientError) as error:
                kind = DataError if isinstance(error, Refused) else type(error)
                raise kind(f"Page {number}: {error}") from None
            yield lines

    def _records(self, page: Page, path: str) -> list[Any]:
        if page.reply is None:
            return []
        records = value_at(page.reply, path)
        # GraphQL, among others, reports a failure with status 200, even beside partial data.
        complaint = value_at(page.reply, "errors") or value_at(page.reply, "error")
        if complaint and isinstance(complaint, dict | list | str) and complaint != "0":
            said = "" if self._table.personal else f": {self._redactor.excerpt(to_json(complaint))}"
            raise DataError(f"{origin(page.url)} reported an error{said}.")
        if records is None and self._settings.if_no_records == "empty":
            return []
        if not isinstance(records, list):
            keys = (
                self._redactor.excerpt(", ".join(page.reply))
                if isinstance(page.reply, dict)
                else ""
            )
            raise DataError(
                f'the reply has no list at "{path}"{f" (its keys: {keys})" if keys else ""}. Check '
                "`records`. If the API leaves out an empty list, set if_no_records: empty."
            )
        if not all(isinstance(record, dict) for record in records):
            raise DataError(f'the list at "{path}" holds more than JSON objects. Check `records`.')
        return records


def _read_page(reply: requests.Response) -> Page:
    body = bytearray()
    for chunk in reply.iter_content(_CHUNK_BYTES):
        body += chunk
        if len(body) > LARGEST_PAGE_BYTES:
            raise DataError(
                f"the reply is over the limit of {LARGEST_PAGE_BYTES >> 20} MB. Ask for smaller "
                "pages, or leave out `records` to land it as a file."
            )
    _refuse_web_page(bytes(body[:100]))
    _, named, charset = reply.headers.get("Content-Type", "").lower().partition("charset=")
    try:
        parsed = None if reply.status_code == 204 else _parse(bytes(body), charset if named else "")
    except RepeatedKey:
        raise DataError(
            "an object in the reply gives one key twice, so it is not known which value to load."
        ) from None
    except (ValueError, LookupError):
        raise Retryable("sent a reply that is cut off, or is not JSON.") from None
    if parsed is None and reply.status_code != 204:
        raise Retryable("sent null.")
    return Page(parsed, reply.url, reply.links.get("next", {}).get("url"))


def _parse(body: bytes, charset: str) -> Any:
    try:
        return parse_exactly(body)
    except UnicodeDecodeError:
        return parse_exactly(body.decode(charset.partition(";")[0].strip('" ') or "utf-8"))


def _save(target: Path, reply: requests.Response) -> Fetched:
    if "next" in reply.links:
        raise DataError(
            f"{origin(reply.url)} has more pages. Set `records` to where a reply holds its list."
        )
    digest, size = hashlib.sha256(), 0
    with target.open("wb") as stream:
        for chunk in reply.iter_content(_CHUNK_BYTES):
            if not size:
                _refuse_web_page(chunk[:100])
            size += stream.write(chunk)
            digest.update(chunk)
    return Fetched(f"sha256:{digest.hexdigest()}", None if size else 0)


def _refuse_web_page(start: bytes) -> None:
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html")):
        raise Retryable("sent a web page, such as a sign-in or maintenance page, instead of data.")


def _secrets(settings: HttpSource) -> Iterator[str]:
    url = urlsplit(settings.url.get_secret_value())
    query = dict(parse_qsl(url.query))
    yield from secrets_in([url.path.split("/"), query, settings.params, settings.body])
    headers = settings.headers.items()
    yield from secrets_in({name: _pieces(value.get_secret_value()) for name, value in headers})


def _pieces(header: str) -> list[str]:
    """What an echo may hold of `Bearer A`, `session=A; lang=en` or `Token token="A"`."""
    words = re.split(r"[\s;,]+", re.sub(r"^\s*[A-Za-z]+\s+(?=\S)", "", header))
    return [*words, *(word.partition("=")[2].strip('"') for word in words)]
