"""The `download` action: one file, known by its checksum."""

import os
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from engine import log
from engine.actions.delegation import delegate
from engine.errors import FlowError
from engine.execute.action import Action
from engine.execute.context import Context
from engine.plan.deferred import is_deferred
from engine.plan.settings import count, flag
from engine.plan.step import Step
from engine.spec.scalars import as_text
from engine.store.cache import KEY_IN_NAME

if TYPE_CHECKING:
    from engine.execute.workspace import Workspace

_DIGITS = {"sha256": 64, "sha384": 96, "sha512": 128}


class DownloadBlock(Struct):
    url: str
    checksums: dict[str, str]
    """By algorithm."""
    name: str = ""
    """What the file is kept as. Without a name, it is unpacked."""
    strip: int = 0


class Download(Action):
    fetches = True
    local = True

    def check(self, step: Step) -> None:
        if not is_deferred(step.body):
            _read_block(step.block)

    def known_pin(self, step: Step, fields: Any, context: Context) -> dict[str, Any]:
        """The URL is no part of it, since the checksums decide the output."""
        block = _read_block(fields)
        return {"checksums": block.checksums} | (
            {"name": block.name} if block.name else {"strip": block.strip}
        )

    def perform(self, space: "Workspace") -> None:
        block = _read_block(space.fields())
        if space.context.options.offline and not block.url.startswith("file:"):
            raise FlowError("it has not been downloaded", "run once without --offline")
        # Outside the scratch folder, so that the next run can take up where this one stops.
        partial = space.context.cache.claim(f"downloads/{space.out.name[:KEY_IN_NAME]}")
        with log.timed("download", url=block.url) as event:
            event["bytes"] = delegate(
                space, "engine.actions.download.transfer:download", block, partial, space.out
            )


def _read_block(fields: dict[str, Any]) -> DownloadBlock:
    written_url = as_text(fields.get("url"))
    try:
        url = urlsplit(written_url)
    except ValueError as error:
        raise FlowError(f"this is no URL: {error}") from None
    if url.scheme not in ("http", "https", "file"):
        raise FlowError("`url` must start with https://, http:// or file://")
    if url.scheme == "file" and "\0" in unquote(url.path):
        raise FlowError("the path in `url` holds a NUL character")
    checksums = {
        name: as_text(fields[name]).strip().lower() for name in _DIGITS if fields.get(name) is not None
    }
    if not checksums:
        raise FlowError("`download` needs a checksum", "add `sha256:` with what `sha256sum FILE` prints")
    for name, checksum in checksums.items():
        if not re.fullmatch(f"[0-9a-f]{{{_DIGITS[name]}}}", checksum):
            raise FlowError(f"`{name}` must be {_DIGITS[name]} hexadecimal digits, not '{checksum}'")
    if flag(fields.get("unpack") or False):
        return DownloadBlock(written_url, checksums, strip=count(fields.get("strip") or 0))
    if fields.get("strip"):
        raise FlowError("`strip` goes only with `unpack: true`")
    name = as_text(fields.get("name")) or os.path.basename(unquote(url.path)) or "download"
    if "/" in name or "\0" in name or name in (".", ".."):
        raise FlowError(f"'{name}' cannot name the file", "give a `name` with no /")
    return DownloadBlock(written_url, checksums, name)


ACTION = Download()
