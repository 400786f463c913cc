"""One bare repository in the cache for each URL, holding as little of it as runs have needed."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from engine import log
from engine.errors import FlowError, suggest
from engine.files import remove_tree
from engine.paths import is_local
from engine.store import locks
from engine.store.cache import Cache
from engine.store.digests import digest_bytes

Call = Callable[..., int]
"""Runs a list of arguments, with Popen's `env`, `cwd`, `stdout` and `stderr`, and returns its status."""

FULL_COMMIT = re.compile(r"[0-9a-f]{40}")

_OF_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|.*OBJECT_DIRECTOR.*)"
)
_SETTINGS = ("gc.auto=0", "maintenance.auto=false", "core.hooksPath=/dev/null", "core.fsmonitor=false")
_EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


class GitError(FlowError):
    pass


class Git:
    """The host's git, with the caller's settings and credentials."""

    def __init__(self, call: Call = subprocess.call) -> None:
        self._call = call
        self._program = shutil.which("git")

    def __call__(self, *arguments: str, cwd: str = "/", **variables: str) -> str:
        if not self._program:
            raise FlowError("git is not on PATH", "install it")
        kept = {
            name: value for name, value in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(name)
        }
        environment = kept | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"} | variables
        command = [self._program, *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            with log.timed("git call", arguments=arguments) as event:
                status = event["status"] = self._call(
                    command, env=environment, cwd=cwd, stdout=out, stderr=errors
                )
            out.seek(0)
            errors.seek(0)
            if status:
                lines = (errors.read() + out.read()).decode(errors="replace").strip().splitlines()
                telling = [
                    line for line in lines if line.startswith(("fatal:", "error:", "CONFLICT"))
                ] or lines
                raise GitError(without_credentials(f"git {arguments[0]}: {'; '.join(telling[:5])}"))
            return os.fsdecode(out.read()).rstrip("\n")


def absolute_url(url: str, folder: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(url))) if is_local(url) else url


def without_credentials(text: str) -> str:
    return re.sub(r"(https?://)[^/@\s]+@", r"\1", text)


class Mirror:
    def __init__(self, path: str, url: str, git: Git) -> None:
        self.path = path
        self.url = url
        self._git = git

    def git(self, *arguments: str) -> str:
        return self._git(*arguments, GIT_DIR=self.path)

    def create(self) -> None:
        """Makes it anew, whatever was there."""
        remove_tree(self.path)
        self._git("init", "--quiet", "--bare", "--template=", self.path)

    def resolve(self, ref: str, *, offline: bool = False) -> str:
        """The commit that a branch, a tag or any revision stands for now; offline, when it was last seen."""
        if FULL_COMMIT.fullmatch(ref):
            return ref
        if is_local(self.url):
            return self._resolve_locally(ref)
        seen = Path(self.path, "seen", digest_bytes(os.fsencode(ref)))
        if offline:
            if not (seen.exists() and FULL_COMMIT.fullmatch(commit := seen.read_text())):
                raise FlowError(f"'{ref}' has not been resolved before", "run once without --offline")
            return commit
        commit = self._advertised(ref) or self._resolve_by_history(ref)
        seen.parent.mkdir(exist_ok=True)
        seen.write_text(commit)
        return commit

    def _resolve_locally(self, ref: str) -> str:
        if not os.path.isdir(self.url):
            raise FlowError(
                f"there is no repository at {self.url}", "a path is relative to the workflow's file"
            )

        def git(*arguments: str) -> str:
            # A folder within a repository is not that repository.
            return self._git(*arguments, cwd=self.url, GIT_CEILING_DIRECTORIES=os.path.dirname(self.url))

        try:
            return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            raise self._unknown(ref, git("for-each-ref", "--format=%(refname:short)")) from None

    def _advertised(self, ref: str) -> str | None:
        # In git's own order, so a tag wins over a branch of its name.
        names = [
            f"{start}{ref}{end}"
            for start in ("", "refs/", "refs/tags/", "refs/heads/")
            for end in ("^{}", "")
        ]
        lines = self.git("ls-remote", "--", self.url, *names).splitlines()
        found = {name: commit for commit, _, name in (line.partition("\t") for line in lines)}
        return next((found[name] for name in names if name in found), None)

    def _resolve_by_history(self, ref: str) -> str:
        """Resolves a short id, or a revision such as `main~3`."""
        if not re.search(r"^[0-9a-f]{4,}$|[~^]", ref):
            listed = self.git("ls-remote", "--heads", "--tags", "--refs", "--", self.url)
            raise self._unknown(ref, re.sub(r"(?m)^\w+\trefs/\w+/", "", listed))
        self.fetch_history()
        if ref.startswith("HEAD") and (head := self._advertised("HEAD")):
            ref = head + ref.removeprefix("HEAD")
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            raise self._unknown(ref, "") from None

    def _unknown(self, ref: str, names: str) -> FlowError:
        hint = suggest(ref, names.split(), "branches and tags") if names else ""
        return FlowError(f"{without_credentials(self.url)} has no revision '{ref}'", hint)

    def has(self, commit: str) -> bool:
        """Only a ref vouches for all of a commit's objects: a fetch may have been cut short."""
        try:
            self.git("rev-parse", "--verify", "--quiet", f"refs/flow/{commit}^{{commit}}")
        except GitError:
            return False
        return True

    @property
    def is_shallow(self) -> bool:
        return os.path.exists(f"{self.path}/shallow")

    def fetch(self, commit: str, ref: str = "", *, with_history: bool = False) -> None:
        """`ref` is how to ask a server that gives no commits by their ids."""
        deepen = with_history and self.is_shallow
        if self.has(commit) and not deepen:
            return
        # Once there is history, more of it costs little, and a shallow fetch would cut it.
        has_history = not self.is_shallow and self.git("for-each-ref", "--count=1")
        depth = [] if with_history or has_history else ["--depth=1"]
        try:
            self._fetch(["--unshallow"] if deepen else depth, f"+{commit}:refs/flow/{commit}")
        except GitError:
            self.fetch_history(*([f"+{ref}:refs/flow/asked"] if ref and self._advertised(ref) else []))
            try:
                self.git("update-ref", f"refs/flow/{commit}", f"{commit}^{{commit}}")
            except GitError:
                raise self._unknown(commit, "") from None

    def fetch_history(self, *more: str) -> None:
        """Fetches every branch and tag, whole."""
        self._fetch(["--prune", *(["--unshallow"] if self.is_shallow else [])], *_EVERY_REF, *more)

    def _fetch(self, options: list[str], *refspecs: str) -> None:
        # A CI checkout is shallow itself.
        usual = ["--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow"]
        self.git("fetch", *usual, *options, "--", self.url, *refspecs)


@contextmanager
def open_mirror(
    cache: Cache, url: str, git: Git, pause: locks.Pause = lambda: time.sleep(0.05)
) -> Iterator[Mirror]:
    """Locks the mirror, and holds it against collection. The cache must be open."""
    name = digest_bytes(os.fsencode(without_credentials(url)))[:16]
    with locks.exclusive(cache.lock(f"mirror-{name}"), pause):
        path = cache.claim(f"mirrors/{name}")
        mirror = Mirror(str(path), url, git)
        # With flow's own lock held, git's can only be left from a run that was killed.
        for stale in (*path.glob("*.lock"), *path.glob("refs/**/*.lock")):
            stale.unlink()
        try:
            mirror.git("for-each-ref", "--count=1")
        except GitError:
            mirror.create()
        os.utime(path)
        yield mirror
