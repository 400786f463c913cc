"""The `git` action: the files of one commit, or of its merge onto another, with no `.git`."""

import os
import posixpath
import re
import shutil
import tempfile
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from engine.actions.git.mirrors import (
    FULL_COMMIT,
    Git,
    GitError,
    Mirror,
    absolute_url,
    open_mirror,
    without_credentials,
)
from engine.errors import FlowError, legible
from engine.execute.action import Action
from engine.execute.context import Context
from engine.execute.workspace import Workspace
from engine.files import remove_tree
from engine.paths import is_local
from engine.plan.settings import flag
from engine.plan.step import Step
from engine.spec.scalars import as_text

# The caller's settings (autocrlf, filters, merge drivers) must not shape the files.
_NEUTRAL = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_ATTR_NOSYSTEM": "1",
    "HOME": "/nonexistent",
    "XDG_CONFIG_HOME": "/nonexistent",
    **{f"GIT_{role}_{key}": "flow" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")},
}


class Checkout(Action):
    fetches = True
    local = True

    def known_pin(self, step: Step, fields: Any, context: Context) -> dict[str, Any] | None:
        _, asked = _asked(step, fields)
        is_fixed = all(FULL_COMMIT.fullmatch(asked[key]) for key in ("commit", "onto") if key in asked)
        return asked if is_fixed else None

    def pin(self, space: Workspace) -> dict[str, Any]:
        url, asked = _asked(space.step, space.fields())
        with _mirror(space, url) as mirror:
            resolve = partial(mirror.resolve, offline=space.context.options.offline)
            return asked | {key: resolve(asked[key]) for key in ("commit", "onto") if key in asked}

    def identity(self, pinned: dict[str, Any]) -> dict[str, Any]:
        return {key: pinned[key] for key in ("commit", "onto", "submodules") if key in pinned}

    def perform(self, space: Workspace) -> None:
        url, asked = _asked(space.step, space.fields())
        pinned = space.pinned
        commits: dict[str, str] = {key: as_text(pinned[key]) for key in ("commit", "onto") if key in pinned}
        if "commit" not in commits or not all(map(FULL_COMMIT.fullmatch, commits.values())):
            raise FlowError("its pin names no commit", "a pin has `commit`, with all 40 digits")
        url = url if pinned.get("url", asked["url"]) == asked["url"] else pinned["url"]
        wanted = {commits[key]: asked.get(key, "") for key in ("onto", "commit") if key in commits}
        found = _check_out(space, url, wanted, space.out, submodules=bool(pinned.get("submodules")))
        space.values |= {key: found[commit] for key, commit in commits.items()}


def _asked(step: Step, fields: Any) -> tuple[str, dict[str, Any]]:
    """The URL to use; and the pin, with revisions as they are written."""
    if not fields.get("url"):
        raise FlowError("`git` has no `url`")
    url = absolute_url(as_text(fields["url"]), step.place.folder)
    ref = as_text(fields.get("ref")) or "HEAD"
    asked: dict[str, Any] = {"url": without_credentials(url), "ref": ref, "commit": ref}
    if onto := as_text(fields.get("onto")):
        asked["onto"] = onto
    for key in ("url", "ref", "onto"):
        # The run's record holds them.
        if legible(text := asked.get(key, "")) != text:
            raise FlowError(f"its `{key}` is not UTF-8: {legible(text)}")
    if flag(fields.get("submodules") or False):
        asked["submodules"] = True
    return url, asked


def _git(space: Workspace) -> Git:
    return Git(partial(space.call, check=False))


def _mirror(space: Workspace, url: str) -> AbstractContextManager[Mirror]:
    return open_mirror(space.context.cache, url, _git(space), partial(space.pause, 0.05))


def _check_out(
    space: Workspace, url: str, wanted: dict[str, str], tree: Path, *, submodules: bool
) -> dict[str, str]:
    """`wanted` has a commit with its name, and perhaps a second one to merge onto it.

    Returns the commit behind each id, which may be that of an annotated tag.
    """
    first, *merged = wanted
    repository = tempfile.mkdtemp(dir=space.folders.tmp)
    git = partial(_git(space), cwd=str(tree), GIT_DIR=repository, GIT_WORK_TREE=str(tree), **_NEUTRAL)
    is_cut_off = space.context.options.offline and not is_local(url)
    with _mirror(space, url) as mirror:
        for is_last_try in (is_cut_off, True):
            for commit, ref in wanted.items():
                if is_cut_off and not mirror.has(commit):
                    raise FlowError(
                        f"commit {commit[:12]} has not been fetched", "run once without --offline"
                    )
                if not is_cut_off:
                    space.log.write(f"fetching {commit} from {without_credentials(url)}\n")
                    mirror.fetch(commit, ref, with_history=bool(merged))
            try:
                _borrow_objects(git, mirror, repository)
                git("checkout", "--quiet", "--force", "--detach", first)
                break
            except GitError:
                if is_last_try:
                    raise
                space.log.write("the mirror is damaged, and is made anew\n")
                mirror.create()
        for commit in merged:
            try:
                git("merge", "--quiet", "--no-edit", commit)
            except GitError as error:
                raise FlowError(
                    f"cannot merge {wanted[commit]} onto {wanted[first]}: {error.problem}"
                ) from None
    for path, sub_url, commit in _submodules(git, tree) if submodules else ():
        _check_out(space, _submodule_url(url, sub_url), {commit: ""}, tree / path, submodules=True)
    found = {commit: git("rev-parse", f"{commit}^{{commit}}") for commit in wanted}
    remove_tree(repository)
    return found


def _borrow_objects(git: partial[str], mirror: Mirror, repository: str) -> None:
    git("init", "--quiet", "--template=")
    Path(repository, "objects/info/alternates").write_bytes(os.fsencode(f"{mirror.path}/objects\n"))
    if mirror.is_shallow:
        shutil.copy(f"{mirror.path}/shallow", repository)


def _submodules(git: partial[str], tree: Path) -> list[tuple[str, str, str]]:
    """The path, URL and commit of each."""
    if not (tree / ".gitmodules").is_file():
        return []
    lines = git("config", "--null", "--list", "--file", ".gitmodules").split("\0")
    settings = {key: value for key, _, value in (line.partition("\n") for line in lines)}
    names = {path: key.removesuffix(".path") for key, path in settings.items() if key.endswith(".path")}
    return [
        (path, settings.get(f"{names[path]}.url", ""), commit)
        for commit, path in re.findall(r"(?:^|\0)160000 (\w+) 0\t([^\0]+)", git("ls-files", "--stage", "-z"))
        if path in names and settings.get(f"{names[path]}.update") != "none"
    ]


def _submodule_url(parent: str, url: str) -> str:
    if url.startswith(("./", "../")):
        server = re.match(r"\w+://[^/]*|[^/]*:|", parent)
        assert server
        return server[0] + posixpath.normpath(f"{parent[server.end() :]}/{url}")
    on_this_host = [is_local(each) or each.startswith("file:") for each in (url, parent)]
    if on_this_host == [True, False]:
        raise FlowError(f"a remote repository's submodule names '{url}', a folder of this host")
    return url


ACTION = Checkout()
