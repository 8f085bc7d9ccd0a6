"""A REST API as a source."""

import codecs
import hashlib
import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import requests
import webencodings

from tabflow_assets.assets.extraction.sources.auth import TokenVault, credentials_for
from tabflow_assets.assets.extraction.sources.http_client import (
    HttpClient,
    Refused,
    Retryable,
    origin,
)
from tabflow_assets.assets.extraction.sources.json_lines import (
    parse_exactly,
    parse_if_json,
    to_json,
    write_lines,
)
from tabflow_assets.assets.extraction.sources.paging import Page, Pager, PageRequest
from tabflow_assets.assets.extraction.sources.replies import (
    complaint_in,
    holds,
    records_at,
    sign_of_more,
    value_at,
)
from tabflow_assets.assets.extraction.sources.source import (
    Fetched,
    Redactor,
    secrets_in,
)
from tabflow_assets.core.errors import DataError, TransientError
from tabflow_assets.core.extract import HttpSource, fill_day, fill_texts
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.table import Table
from tabflow_assets.ingest.values.json_text import RepeatedKey

LARGEST_PAGE_BYTES = 32 << 20
MOST_PAGES = 100_000
_CHUNK_BYTES = 1 << 20


class ApiSource:
    def __init__(self, settings: HttpSource, table: Table, vault: TokenVault) -> None:
        self._settings = settings
        self._table = table
        self._redactor = Redactor(_secrets(settings))
        self._client = HttpClient(settings, self._redactor, show_replies=not table.personal)
        self._credentials = credentials_for(settings, self._client, vault, self._redactor)

    def fetch(self, day: PartitionKey, target: Path) -> Fetched:
        try:
            if self._settings.records is not None:
                return write_lines(self._batches(day, self._settings.records), target)
            call = self._request(day, {}).call()
            return self._client.send(call, partial(self._save, target), self._credentials)
        finally:
            self._client.close()

    def probe(self, day: PartitionKey) -> str:
        request = self._request(day, next(self._choices()))
        try:
            if self._settings.records is None:
                self._client.send(request.call(), lambda _: None, self._credentials)
                return f"{origin(request.url)} answers."
            records = next(self._batches(day, self._settings.records))
            return f"{origin(request.url)} answers. Records on the first page: {len(records)}."
        finally:
            self._client.close()

    def _choices(self) -> Iterator[dict[str, str]]:
        """Each combination of the values of `for_each`. Without it, one that is empty."""
        lists = self._settings.for_each
        return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))

    def _request(self, day: PartitionKey, choice: dict[str, str]) -> PageRequest:
        settings = self._settings
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        parts: list[Any] = [
            settings.url.get_secret_value(),
            settings.params,
            headers,
            settings.body,
        ]
        if day is not WHOLE and self._table.partitioning:
            parts = fill_day(parts, day, self._table.partitioning.zone)
        url = _fill_choice({name: quote(value, "") for name, value in choice.items()}, parts[0])
        return PageRequest(url, *fill_texts(parts[1:], partial(_fill_choice, choice)))

    def _batches(self, day: PartitionKey, path: str) -> Iterator[list[str]]:
        columns = {column.name.lower() for column in self._table.schema}
        for choice in self._choices():
            # Replies often do not say which account they are about.
            tags = {name: value for name, value in choice.items() if name.lower() in columns}
            try:
                yield from self._pages(self._request(day, choice), path, tags)
            except (DataError, TransientError) as error:
                if not choice:
                    raise
                which = self._redactor.excerpt(", ".join(f"{k} {v}" for k, v in choice.items()))
                raise type(error)(f"For {which}: {error}") from None

    def _pages(self, first: PageRequest, path: str, tags: dict[str, str]) -> Iterator[list[str]]:
        pager = Pager(self._settings.paging, first, path)
        request: PageRequest | None = pager.first()
        asked, answered = set[int](), set[int]()
        while request is not None:
            call, number = request.call(), len(asked) + 1
            try:
                asked.add(hash((call.url, call.body)))
                if len(asked) < number or number > MOST_PAGES:
                    raise DataError("the pages lead on without end. Check `paging`.")
                page = self._client.send(call, self._read_page, self._credentials)
                lines = [to_json(tags | record) for record in self._records(page, path)]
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
        records = records_at(page.reply, path)
        self._require_success(page, path, records is not None)
        is_left_out = value_at(page.reply, path) is None
        if records is None and is_left_out and self._settings.if_no_records == "empty":
            return []
        if records is None:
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

    def _require_success(self, page: Page, path: str, has_records: bool) -> None:
        if test := self._settings.success:
            if holds(test, page.reply):
                return
            cause, advice = f'did not report success at "{test.path}"', ""
            complaint = complaint_in(page.reply, path, has_records) or value_at(
                page.reply, test.path
            )
        elif complaint := complaint_in(page.reply, path, has_records):
            cause, advice = "reported an error", " If that is none, set `success`."
        else:
            return
        if complaint and not self._table.personal:
            cause += f": {self._redactor.excerpt(to_json(complaint))}"
        if not self._settings.retry_if:
            advice += " If it passes with time, set `retry_if`."
        raise DataError(f"{origin(page.url)} {cause}.{advice}")

    def _read_page(self, reply: requests.Response) -> Page:
        body = bytearray()
        for chunk in reply.iter_content(_CHUNK_BYTES):
            body += chunk
            if len(body) > LARGEST_PAGE_BYTES:
                raise DataError(
                    f"the reply is over the limit of {LARGEST_PAGE_BYTES >> 20} MB. Ask for "
                    "smaller pages, or leave out `records` to land it as a file."
                )
        _refuse_web_page(bytes(body[:100]))
        if reply.status_code == 204:
            return Page(None, reply.url, _next_link(reply))
        try:
            encoding = webencodings.Encoding("", codecs.lookup(self._settings.encoding))
            parsed = parse_exactly(webencodings.decode(bytes(body), encoding, "strict")[0])
        except RepeatedKey:
            raise DataError(
                "an object in the reply gives one key twice, so it is not known which value to "
                "load."
            ) from None
        except UnicodeDecodeError:
            raise DataError(
                f"the reply is not {self._settings.encoding} text. Set extract.http.encoding to "
                "what it is, such as cp932 or cp1252."
            ) from None
        except ValueError:
            raise Retryable("sent a reply that is cut off, or is not JSON.") from None
        if parsed is None:
            raise Retryable("sent null.")
        self._client.wait_if_throttled(parsed, reply)
        return Page(parsed, reply.url, _next_link(reply))

    def _save(self, target: Path, reply: requests.Response) -> Fetched:
        digest, size = hashlib.sha256(), 0
        with target.open("wb") as stream:
            for chunk in reply.iter_content(_CHUNK_BYTES):
                if not size:
                    _refuse_web_page(chunk[:100])
                size += stream.write(chunk)
                digest.update(chunk)
        # An API that sends files still reports its failures, and its next page, in JSON.
        parsed = parse_if_json(target.read_bytes()) if size <= LARGEST_PAGE_BYTES else None
        envelope = parsed if isinstance(parsed, dict) else {}
        self._client.wait_if_throttled(envelope, reply)
        if envelope and self._settings.success:
            self._require_success(Page(envelope, reply.url, None), ".", has_records=False)
        is_one_row = not any(isinstance(item, dict | list) for item in envelope.values())
        if _next_link(reply) or (not is_one_row and sign_of_more(envelope, ".")):
            raise DataError(
                f"{origin(reply.url)} has more pages. Set `records` to where a reply holds its "
                "list."
            )
        return Fetched(f"sha256:{digest.hexdigest()}", None if size else 0)


def _fill_choice(choice: dict[str, str], text: str) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: choice.get(found[1], found[0]), text)


def _next_link(reply: requests.Response) -> str | None:
    """RFC 8288 lets a link have several relations, in any case."""
    links = reply.links.values()
    return next((x["url"] for x in links if "next" in x.get("rel", "").lower().split()), None)


def _refuse_web_page(start: bytes) -> None:
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html")):
        raise Retryable("sent a web page, such as a sign-in or maintenance page, instead of data.")


def _secrets(settings: HttpSource) -> Iterator[str]:
    url = urlsplit(settings.url.get_secret_value())
    query = dict(parse_qsl(url.query))
    yield from secrets_in(
        [url.path.split("/"), query, settings.params, settings.body, settings.for_each]
    )
    headers = settings.headers.items()
    yield from secrets_in({name: _pieces(value.get_secret_value()) for name, value in headers})


def _pieces(header: str) -> list[str]:
    """What an echo may hold of `Bearer A`, `session=A; lang=en` or `Token token="A"`."""
    words = re.split(r"[\s;,]+", re.sub(r"^\s*[A-Za-z]+\s+(?=\S)", "", header))
    return [*words, *(word.partition("=")[2].strip('"') for word in words)]
