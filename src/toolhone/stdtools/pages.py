"""`read_page`: the main text of a web page."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from toolhone.core import Tool
from toolhone.core.errors import ToolError
from toolhone.functions import tool
from toolhone.stdtools.download import AddressGuard

if TYPE_CHECKING:
    from toolhone.stdtools.download import Download


def page_reader(
    *,
    allow: Iterable[str] = (),
    max_chars: int = 12_000,
    max_bytes: int = 2_000_000,
    timeout: float = 20.0,
    name: str = "read_page",
) -> Tool:
    """A `read_page` tool with your own bounds.

    Args:
        allow: Non-public places that it may read: hosts, `host:port`s or networks.
        max_chars: The most text in one result. The model is told how to get the rest.
        max_bytes: The most that is downloaded, counted after decompression.
        timeout: Seconds for the whole call, redirects included.
    """
    guard = AddressGuard(allow)

    @tool(name=name, read_only=True, open_world=True)
    async def read_page(url: str, start: Annotated[int, Field(ge=0)] = 0) -> str:
        """Read the main text of a web page, without menus or markup. It does not search the web.

        Args:
            url: The page's full address, starting with http:// or https://.
            start: The character to start at, to continue a long page.
        """
        from toolhone.stdtools.download import download

        try:
            async with asyncio.timeout(timeout):
                page = await download(url, guard, max_bytes)
                text = await asyncio.to_thread(_main_text, page)
        except TimeoutError:
            raise ToolError(f"The page took more than {timeout:g} s to read.") from None
        if not text:
            raise ToolError("The page has no readable text. It may need JavaScript.")
        if not page.whole:
            text += f"\n\n[Only the first {max_bytes} bytes of the page were read.]"
        return _window(text, start, max_chars)

    return read_page


def _main_text(page: Download) -> str:
    import trafilatura
    from trafilatura.utils import decode_file

    source = None
    if page.charset:
        with suppress(LookupError):
            source = page.body.decode(page.charset, errors="replace")
    source = source or decode_file(page.body)
    if "html" not in page.media_type:
        return source.strip()
    text = trafilatura.extract(source, output_format="markdown", include_comments=False)
    return str(text or trafilatura.html2txt(source) or "").strip()


def _window(text: str, start: int, size: int) -> str:
    if start >= len(text):
        raise ToolError(f"The page has only {len(text)} characters; use a smaller start.")
    end = start + size
    if end >= len(text):
        return text[start:]
    return f"{text[start:end]}\n\n[{len(text) - end} more characters: call again with start={end}.]"


read_page = page_reader()
