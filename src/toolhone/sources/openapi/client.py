"""Sends an operation's request, and makes a result of whatever comes back."""

import asyncio
import base64
import json
import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal
from email.utils import parsedate_to_datetime
from time import time
from typing import Any
from urllib.parse import unquote

import httpx2

from toolhone.core import ToolResult
from toolhone.core.call import REPLY_HEADERS
from toolhone.core.errors import NotSent, ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.loops import background_loop, run_on
from toolhone.core.secrets import redact
from toolhone.core.tool import host_timeout
from toolhone.files.text import AS_WINDOWS_1252
from toolhone.schema.validate import SchemaTool
from toolhone.sources.openapi.credentials import Credential, Credentials
from toolhone.sources.openapi.operations import Operation, essence
from toolhone.sources.openapi.requests import Request, request_for

Reply = tuple[httpx2.Response, bytes]

LARGEST_REPLY = 32 * 2**20
_CALL_TIMEOUT = 60.0
_MOST_REDIRECTS = 5
_LONGEST_ERROR = 2_000
_BUSY = (429, 502, 503, 504)
_PAGING = re.compile(r"^link$|^content-range$|total|pagina|-page|cursor|continu|has-?more|next")
_NOT_FOR_A_MODEL = re.compile(
    r"cookie|auth|session|secret|csrf|xsrf|jwt|(?:access|refresh|id|^x|^)-?token|rate-?limit"
    r"|^(?!.*(?:next|last|start|continuation)).*key"
    r"|^(?:access-control|cache|content-(?:type|length|encoding)|date$|vary$)"
)
_NOT_FOLLOWED = "A redirect is not followed to another host, in a circle, or by a write as a GET."
_MAY_HAVE_RUN = "It may have taken effect, so check before you repeat it."


class Api:
    """One source's settings and connections, which work from any thread or event loop."""

    def __init__(
        self, name: str, credentials: Credentials, headers: Mapping[str, str], timeout: float | None
    ) -> None:
        self.name, self.credentials = name, credentials
        self.headers, self.timeout = headers, timeout
        # By loop, since a forked process gets a new one.
        self._clients: dict[asyncio.AbstractEventLoop, httpx2.AsyncClient] = {}

    async def aclose(self) -> None:
        if self._clients and (client := self._clients.pop(loop := background_loop(), None)):
            await run_on(loop, client.aclose())

    async def send(self, request: httpx2.Request, keys: Collection[str], seconds: float) -> Reply:
        """`keys` are the query's credentials, which a redirect on the same server keeps."""
        return await run_on(background_loop(), self._send(request, keys, seconds))

    async def _send(self, request: httpx2.Request, keys: Collection[str], seconds: float) -> Reply:
        if (loop := asyncio.get_running_loop()) not in self._clients:
            logging.getLogger("httpx2").addFilter(_without_secrets)
            self._clients[loop] = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None))
        client, done = self._clients[loop], None
        async with asyncio.timeout(seconds):
            for hop in range(_MOST_REDIRECTS + 1):
                try:
                    response = await client.send(request, stream=True)
                except httpx2.HTTPError:
                    if done is None:
                        raise
                    return done, b""
                try:
                    client.cookies.clear()  # one caller's session must not become another's
                    if done is not None and response.is_error:
                        return done, b""  # it is the page that failed, and not the write
                    following = response.next_request
                    if not following or hop == _MOST_REDIRECTS or not _follows(response, following):
                        return response, await _read(response)
                finally:
                    await response.aclose()
                if following.method != request.method:
                    done = response
                following.headers.pop("Cookie", None)
                if cookie := request.headers.get("Cookie"):
                    following.headers["Cookie"] = cookie
                for key in (key for key in keys if key not in following.url.params):
                    following.url = following.url.copy_add_param(key, request.url.params[key])
                request = following
        raise AssertionError("the last hop returns")


def _without_secrets(record: logging.LogRecord) -> bool:
    """httpx2 logs each URL, and an API key may be in its query."""
    record.msg, record.args = redact(record.getMessage()), ()
    return True


def _follows(response: httpx2.Response, following: httpx2.Request) -> bool:
    """After a 301 or a 302 a write may or may not be done, so neither GET nor repeat is safe."""
    if response.status_code != 303 and following.method != response.request.method:
        return False
    old, new = response.request.url, following.url
    is_upgrade = (old.scheme, old.port, new.scheme, new.port) == ("http", None, "https", None)
    return old.host == new.host and (is_upgrade or (old.scheme, old.port) == (new.scheme, new.port))


async def _read(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > LARGEST_REPLY:
            raise ToolError(
                f"The API answered HTTP {response.status_code}, with more than "
                f"{LARGEST_REPLY >> 20} MiB, which was not read. Ask for less."
            )
    return bytes(body)


class ApiTool(SchemaTool):
    """An operation of an HTTP API. Its value is the reply's JSON, or else its text or bytes."""

    times_itself = True

    def __init__(self, operation: Operation, base_url: str, api: Api, server: str) -> None:
        super().__init__(operation.spec, api.name)
        self._operation, self._base_url, self._api = operation, base_url, api
        carried = api.credentials.asked_for(operation.listed.node)
        self.endpoint = operation.listed.route + (carried and f" with {carried}")
        self.server, self.sends = server, operation.places

    def prepare(self, arguments: Json) -> Json:
        checked = super().prepare(arguments)
        request_for(self._operation, checked)
        return checked

    async def execute(self, prepared: Json) -> ToolResult:
        api, operation = self._api, self._operation
        credentials = api.credentials.of(operation.listed.node)
        keys = [unquote(each.name) for each in credentials if each.location == "query"]
        caution = "" if self.spec.hints.read_only else f" {_MAY_HAVE_RUN}"
        seconds = api.timeout or host_timeout.get() or _CALL_TIMEOUT
        try:
            request = self._addressed(request_for(operation, prepared), credentials)
            response, body = await api.send(request, keys, seconds)
        except TimeoutError:
            text = f"The API '{api.name}' did not answer in {seconds:g} s.{caution}"
            raise ToolError(text, failure="timeout") from None
        except (httpx2.ConnectError, httpx2.ProxyError, httpx2.InvalidURL) as error:
            text = f"Cannot reach the API '{api.name}' ({error or type(error).__name__})."
            raise NotSent(redact(text)) from None
        except httpx2.HTTPError as error:
            text = f"The reply of the API '{api.name}' broke off ({type(error).__name__}).{caution}"
            raise ToolError(text, failure="tool_error" if caution else "unavailable") from None
        if response.is_success:
            return self._with_headers(_success(response, body), response)
        notes = [self._meaning(response), _detail(response, body)]
        if response.has_redirect_location:
            why = "That page was not read." if response.status_code == 303 else _NOT_FOLLOWED
            notes = [f"It points to {response.headers['location']}", why + caution]
        if wait := response.headers.get("retry-after"):
            notes.append(f"Retry after: {wait}{' s' * wait.isdecimal()}.")
        if response.status_code in (401, 403) and not credentials and not api.headers:
            notes.append(api.credentials.advice(operation.listed.node))
        status = response.status_code
        notes += [caution.strip()] * (status >= 500 and status != 501)
        text = redact("\n".join([_status(response), *filter(None, notes)]))
        if status not in _BUSY:
            return ToolResult(text=text, failure="tool_error")
        busy = ToolError(text, failure="unavailable")
        busy.retry_after = _seconds(wait or "")
        raise busy

    def _with_headers(self, result: ToolResult, response: httpx2.Response) -> ToolResult:
        """Without its paging headers, one page looks like the whole list."""
        declared = {name.lower() for name in self._operation.reply_headers}
        lines = [
            redact(f"{name.title()}: {value[:_LONGEST_ERROR]}")
            for name, value in response.headers.items()
            if (name in declared or _PAGING.search(name)) and not _NOT_FOR_A_MODEL.search(name)
            if value and f"{name.title()}: " not in result.text[:200]
        ]
        if not lines or result.content:
            return result
        return replace(result, text=result.text + REPLY_HEADERS + "\n".join(lines))

    def _addressed(self, request: Request, credentials: list[Credential]) -> httpx2.Request:
        base = httpx2.URL(self._base_url)
        if base.scheme not in ("http", "https") or not base.host or "{" in self._base_url:
            raise ToolError(
                f"The document of '{self.source}' does not say where the API is. The user has to "
                f"give the source a 'base_url' in a plan, such as https://HOST{base.path.rstrip('/')}",
                failure="unavailable",
            )
        headers = httpx2.Headers({"User-Agent": "toolhone"}, encoding="utf-8")
        pairs = {"query": request.query, "cookie": request.cookies}
        for name, value in [*request.headers.items(), *self._api.headers.items()]:
            headers[name] = value
        for location, name, value in credentials:
            if location in pairs:
                pairs[location] = [
                    *(pair for pair in pairs[location] if pair[0] != name),
                    (name, value),
                ]
            else:
                headers[name] = value
        if cookies := [*map("=".join, pairs["cookie"]), *headers.get_list("Cookie")]:
            headers["Cookie"] = "; ".join(cookies)
        root, _, fixed = self._base_url.partition("#")[0].partition("?")
        query = "&".join(filter(None, [fixed, *map("=".join, pairs["query"])]))
        return httpx2.Request(
            self._operation.listed.method.upper(),
            root.rstrip("/") + request.path + (query and f"?{query}"),
            headers=headers,
            content=request.content,
            files=request.parts or None,
            extensions={"timeout": httpx2.Timeout(None).as_dict()},
        )

    def _meaning(self, response: httpx2.Response) -> str:
        statuses, code = self._operation.statuses, str(response.status_code)
        meaning = statuses.get(code) or statuses.get(f"{code[0]}XX", "")
        is_news = meaning.casefold().rstrip(".") not in response.reason_phrase.casefold()
        return f"The API's document says: {meaning[:300]}" if is_news else ""


def _status(response: httpx2.Response) -> str:
    return f"HTTP {response.status_code} {response.reason_phrase}".strip()


def _seconds(retry_after: str) -> float:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time(), 0)
    except ValueError:
        return 0


def _detail(response: httpx2.Response, body: bytes) -> str:
    # Before it is cut, or half a secret could be left.
    text = redact(_success(response, body).text.strip()) if body.strip() else ""
    return text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]}..."


def _success(response: httpx2.Response, body: bytes) -> ToolResult:
    """It goes by what came, whatever the document promised."""
    if not body:
        place = response.headers.get("location")
        return ToolResult(text=_status(response) + (f"\nLocation: {place}" if place else ""))
    kind = essence(response.headers.get("content-type", ""))
    is_text = kind.startswith("text/") or "json" in kind or kind.endswith("xml")
    errors = "replace" if response.charset_encoding else AS_WINDOWS_1252
    try:
        text = body.decode(response.encoding or "utf-8", errors if is_text else "strict")
    except UnicodeDecodeError:
        return _binary(body, kind, response)
    if "\0" in text and not is_text:
        return _binary(body, kind, response)
    return _data(text) if "json" in kind or not kind else ToolResult(text=text, value=text)


def _data(text: str) -> ToolResult:
    """Compact JSON, unless writing it again would change a number."""
    exact = True

    def number(written: str) -> float:
        nonlocal exact
        exact &= Decimal(written) == Decimal(repr(value := float(written)))
        return value

    try:
        value = json.loads(text.lstrip("\ufeff"), parse_float=number)
        return ToolResult(text=to_json(value) if exact else text, value=value)
    except (ValueError, ArithmeticError, RecursionError):
        return ToolResult(text=text, value=text)


def _binary(body: bytes, kind: str, response: httpx2.Response) -> ToolResult:
    kind = kind or "application/octet-stream"
    text, data = f"[{kind}, {len(body):,} bytes]", base64.b64encode(body).decode()
    block: dict[str, Any] = {"type": kind.partition("/")[0], "data": data, "mimeType": kind}
    if block["type"] not in ("image", "audio"):
        address = str(response.url.copy_with(query=None, userinfo=b""))
        block = {"type": "resource", "resource": {"uri": address, "mimeType": kind, "blob": data}}
    return ToolResult(text=text, value=body, content=({"type": "text", "text": text}, block))
