"""Solves and installs conda-forge packages with py-rattler."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rattler

from engine.errors import FlowError
from engine.quantities import counted, format_size

_CHANNEL = "conda-forge"
_TRIES = 3


@contextmanager
def _worded(doing: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # py-rattler's exceptions have no base of their own.
        raise FlowError(f"cannot {doing}: {str(error).strip()}", hint) from None


def solve(specs: list[str], cache: str) -> list[dict[str, Any]]:
    for spec in specs:
        with _worded(f"read the spec '{spec}'", "write NAME, NAME=1.2 or 'NAME ==1.2.3 BUILD'"):
            if rattler.MatchSpec(spec).channel:
                raise FlowError("packages come from conda-forge alone")
    print(f"solving {', '.join(specs)}", flush=True)
    with _worded("solve the packages"):
        gateway, host = rattler.Gateway(cache_dir=Path(cache)), rattler.VirtualPackage.detect()
        records = asyncio.run(rattler.solve([_CHANNEL], specs, gateway=gateway, virtual_packages=host))
    return [_described(record) for record in sorted(records, key=lambda record: record.name.normalized)]


def _described(record: rattler.RepoDataRecord) -> dict[str, Any]:
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "build_number": record.build_number,
        "subdir": record.subdir,
        "url": record.url,
        "sha256": (record.sha256 or b"").hex(),
        "size": record.size or 0,
        "depends": record.depends,
        "noarch": "python" if record.noarch.python else "generic" if record.noarch.generic else None,
        "python_site_packages_path": record.python_site_packages_path,
    }


def install(packages: list[dict[str, Any]], prefix: str, cache: str) -> None:
    size = format_size(sum(package["size"] for package in packages))
    print(f"installing {counted(len(packages), 'package')}, up to {size} to download", flush=True)
    for tries_left in reversed(range(_TRIES)):
        try:
            with _worded("install the packages"):
                records = [_record(**package) for package in packages]
                asyncio.run(rattler.install(records, Path(prefix), Path(cache), show_progress=False))
            break
        except FlowError as error:
            if not tries_left:
                raise
            print(f"{error}; trying again", flush=True)
    for package in packages:
        print(package["name"], package["version"], package["build"])


def _record(url: str, build: str, sha256: str, **fields: Any) -> rattler.RepoDataRecord:
    package = rattler.PackageRecord(
        build=rattler.BuildString(build), sha256=bytes.fromhex(sha256) or None, **fields
    )
    return rattler.RepoDataRecord(package, os.path.basename(url), url, url.rsplit("/", 2)[0])
