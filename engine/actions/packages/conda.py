"""Solves and installs conda-forge packages with py-rattler."""

import asyncio
import os
import re
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler.exceptions import SolverError

from engine.actions.packages import condarc
from engine.errors import FlowError
from engine.quantities import counted, format_size

_CHANNEL = "conda-forge"
_TRIES = 3
_CPU = "__archspec"
_REFRESH = "solve them for this host with --refresh"
_LOGIN = re.compile(r"(?<=://)[^/\s]*@|/t/[^/\s]+")
"""A URL's user and password, or conda's token."""
_T = TypeVar("_T")


@contextmanager
def _worded(doing: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # py-rattler's exceptions have no base of their own.
        raise FlowError(f"cannot {doing}: {str(error).strip()}", hint) from None


def _configuration() -> rattler.Config:
    """The files that all rattler tools share, and pixi's, where most people name their mirrors."""
    with _worded("read rattler's configuration"):
        return rattler.Config.load_from_default_locations("pixi")


def _origin() -> str:
    """Stored lists name this and no mirror, so that they work on any host and hold no password."""
    return rattler.Channel(_CHANNEL).base_url.rstrip("/")


def _virtual_packages() -> list[rattler.GenericVirtualPackage]:
    with _worded("tell what this host has", "see that each CONDA_OVERRIDE_ variable is a version"):
        found = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    return [package.into_generic() for package in found]


def _fetching(doing: str, attempt: Callable[[str], Coroutine[Any, Any, _T]]) -> _T:
    """Calls `attempt` with the channel's URL, and again, with each mirror in turn, while it fails."""
    urls = condarc.mirrors(_CHANNEL) or [_origin()]
    problem = ""
    for url in islice(cycle(urls), max(_TRIES, len(urls))):
        if problem:
            print(f"{problem}; trying again", flush=True)
        try:
            return asyncio.run(attempt(url))
        except SolverError as error:
            raise FlowError(f"cannot {doing}: {str(error).strip()}") from None
        except Exception as error:
            problem = f"cannot {doing}: {_LOGIN.sub('', str(error).strip())}"
    raise FlowError(problem)


def solve(specs: list[str], cache: str) -> list[dict[str, Any]]:
    for spec in specs:
        with _worded(f"read the spec '{spec}'", "write NAME, NAME=1.2 or 'NAME ==1.2.3 BUILD'"):
            if rattler.MatchSpec(spec).channel:
                raise FlowError("packages come from conda-forge alone")
    print(f"solving {', '.join(specs)}", flush=True)
    config, host = _configuration(), _virtual_packages()

    async def attempt(url: str) -> list[rattler.RepoDataRecord]:
        gateway = rattler.Gateway.from_config(config, cache_dir=Path(cache))
        return await rattler.solve([url], specs, gateway=gateway, virtual_packages=host)

    records = _fetching("solve the packages", attempt)
    return [_described(record) for record in sorted(records, key=lambda record: record.name.normalized)]


def _described(record: rattler.RepoDataRecord) -> dict[str, Any]:
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "build_number": record.build_number,
        "subdir": record.subdir,
        "url": f"{_origin()}/{record.subdir}/{record.file_name}",
        "sha256": (record.sha256 or b"").hex(),
        "size": record.size or 0,
        "depends": record.depends,
        "noarch": "python" if record.noarch.python else "generic" if record.noarch.generic else None,
        "python_site_packages_path": record.python_site_packages_path,
    }


def install(packages: list[dict[str, Any]], prefix: str, cache: str) -> list[str]:
    """Returns warnings."""
    warnings = _check_host(packages)
    size = format_size(sum(package["size"] for package in packages))
    print(f"installing {counted(len(packages), 'package')}, up to {size} to download", flush=True)
    config = _configuration()

    async def attempt(url: str) -> None:
        records = [_record(**p | {"url": p["url"].replace(_origin(), url, 1)}) for p in packages]
        # What a script does follows from the host, and would be in no key.
        await rattler.install(
            records, Path(prefix), Path(cache), show_progress=False, execute_link_scripts=False, config=config
        )

    _fetching("install the packages", attempt)
    for package in packages:
        print(package["name"], package["version"], package["build"])
    return warnings + list(_skipped_scripts(packages, prefix))


def _check_host(packages: list[dict[str, Any]]) -> list[str]:
    """The list may have been solved on another host. Raises if it cannot work here, or returns doubts."""
    host = {
        found.name.normalized: rattler.PackageRecord(
            found.name.normalized, str(found.version), found.build_string, 0, "noarch"
        )
        for found in _virtual_packages()
    }
    doubts = []
    for package in packages:
        for written in (spec for spec in package.get("depends", ()) if spec.startswith("__")):
            with _worded(f"read {package['name']}'s dependency '{written}'"):
                spec = rattler.MatchSpec(written)
            name = re.split(r"[^\w-]", written)[0]
            found = host.get(name)
            if spec.condition or (found and spec.matches(found)):
                continue
            has = f"{name} {found.build if name == _CPU else found.version}" if found else f"no {name}"
            problem = f"{package['name']} {package['version']} needs {written}, and this host has {has}"
            if name != _CPU:
                variable = f"CONDA_OVERRIDE_{name.strip('_').upper()}"
                raise FlowError(problem, f"{_REFRESH}; if the steps run elsewhere, set {variable} to theirs")
            # It names the very model that it was solved on, though others can run the same code.
            doubts.append(f"{problem}; if a program dies of SIGILL, {_REFRESH}")
    return doubts


def _skipped_scripts(packages: list[dict[str, Any]], prefix: str) -> Iterator[str]:
    for package in packages:
        for when in ("pre-link", "post-link"):
            script = f"bin/.{package['name']}-{when}.sh"
            if Path(prefix, script).exists():
                yield (
                    f"{package['name']} has a {when} script, which flow does not run. "
                    f"If it matters, do what {script} does in a step of your own"
                )


def _record(url: str, build: str, sha256: str, **fields: Any) -> rattler.RepoDataRecord:
    package = rattler.PackageRecord(
        build=rattler.BuildString(build), sha256=bytes.fromhex(sha256) or None, **fields
    )
    return rattler.RepoDataRecord(package, os.path.basename(url), url, url.rsplit("/", 2)[0])
