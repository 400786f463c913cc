"""The `download` action: one file, known by its checksum."""

import os
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from engine.actions.delegation import delegate
from engine.errors import FlowError
from engine.execute.action import Action
from engine.execute.context import Context
from engine.plan.deferred import is_late
from engine.plan.settings import count, flag
from engine.plan.step import Step
from engine.spec.scalars import as_text
from engine.store.cache import KEY_IN_NAME

if TYPE_CHECKING:
    from engine.execute.workspace import Workspace

_DIGITS = {"sha256": 64, "sha384": 96, "sha512": 128}


class Download(Action):
    fetches = True
    local = True

    def check(self, step: Step) -> None:
        if not is_late(step.body):
            _wanted(step.body)

    def known_pin(self, step: Step, fields: Any, context: Context) -> dict[str, Any]:
        return _wanted(fields)

    def perform(self, space: "Workspace") -> None:
        cache, url = space.context.cache, as_text(space.fields()["url"])
        if space.context.options.offline and not url.startswith("file:"):
            raise FlowError("it has not been downloaded", "run once without --offline")
        # Outside the scratch folder, so that the next run can take up where this one stops.
        partial = cache.claim(f"downloads/{space.out.name[:KEY_IN_NAME]}")
        paths = {"partial": str(partial), "out": str(space.out)}
        delegate(
            space, "engine.actions.download.transfer:download", url=url, **paths, **_wanted(space.fields())
        )


def _wanted(fields: dict[str, Any]) -> dict[str, Any]:
    """All that decides the output, which the URL does not."""
    try:
        url = urlsplit(as_text(fields.get("url")))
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
        return {"checksums": checksums, "strip": count(fields.get("strip") or 0)}
    if fields.get("strip"):
        raise FlowError("`strip` goes only with `unpack: true`")
    name = as_text(fields.get("name")) or os.path.basename(unquote(url.path)) or "download"
    if "/" in name or "\0" in name or name in (".", ".."):
        raise FlowError(f"'{name}' cannot name the file", "give a `name` with no /")
    return {"checksums": checksums, "name": name}


ACTION = Download()
