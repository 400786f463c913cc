"""Finds a channel's mirror in conda's configuration."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
import yaml
from msgspec import Struct

from engine.errors import FlowError, describe

# conda's search path. A later file overrides an earlier one.
_SYSTEM_FOLDERS = ("/etc/conda", "/var/lib/conda", "$CONDA_ROOT")
_USER_FOLDERS = ("$XDG_CONFIG_HOME/conda", "~/.config/conda", "~/.conda")
_NAMES = (".condarc", "condarc", "condarc.d")
_SEARCH_PATH = (
    *(f"{folder}/{name}" for folder in (*_SYSTEM_FOLDERS, *_USER_FOLDERS) for name in _NAMES),
    "~/.condarc",
    *(f"$CONDA_PREFIX/{name}" for name in _NAMES),
    "$CONDARC",
)


class _Condarc(Struct):
    channels: list[str] | None = None
    channel_alias: str | None = None
    custom_channels: dict[str, str] | None = None
    custom_multichannels: dict[str, list[str]] | None = None
    mirrored_channels: dict[str, list[str]] | None = None
    """Only mamba has this one."""


def mirrors(channel: str) -> list[str]:
    """Returns its URLs, in the order to try them. As in conda, a setting for the channel beats the alias."""
    variables = _Condarc(
        channels=os.getenv("CONDA_CHANNELS", "").split(","), channel_alias=os.getenv("CONDA_CHANNEL_ALIAS")
    )
    try:
        sources = [variables, *map(_read, reversed(list(_files())))]
    except OSError as error:
        hint = "it may name a mirror, so make it readable, or unset $CONDARC if that names it"
        raise FlowError(f"cannot read conda's settings: {describe(error)}", hint) from None
    for settings in sources:
        if urls := _for_channel(settings, channel):
            return urls
    alias = next((settings.channel_alias for settings in sources if settings.channel_alias), None)
    return [_under(alias, channel)] if alias else []


def _for_channel(settings: _Condarc, channel: str) -> list[str]:
    if server := (settings.custom_channels or {}).get(channel):
        return [_under(server, channel)]
    listed = (settings.mirrored_channels or {}) | (settings.custom_multichannels or {})
    named = [url for url in map(_expanded, settings.channels or ()) if url.endswith(f"/{channel}")]
    return [url for url in map(_expanded, listed.get(channel) or named) if "://" in url]


def _expanded(url: str) -> str:
    return os.path.expandvars(url).strip().rstrip("/")


def _under(server: str, channel: str) -> str:
    return f"{_expanded(server)}/{channel}"


def _files() -> Iterator[Path]:
    for written in _SEARCH_PATH:
        path = Path(os.path.expanduser(os.path.expandvars(written)))
        if os.path.isdir(path):
            yield from sorted(file for file in path.iterdir() if file.suffix in (".yml", ".yaml"))
        elif os.path.isfile(path):
            yield path


def _read(file: Path) -> _Condarc:
    try:
        with file.open("rb") as stream:
            return msgspec.convert(yaml.safe_load(stream) or {}, _Condarc)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise FlowError(f"cannot read conda's settings in {file}: {' '.join(str(error).split())}") from None
