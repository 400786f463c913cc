"""The results folder: where each thing is, and reading and writing its versioned files."""

import fcntl
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from engine.errors import FlowError, suggest
from engine.files import write_atomically
from engine.results.events import recover
from engine.results.records import FORMAT, RunHead, RunRecord, StepRecord

T = TypeVar("T")


class DamagedFile(FlowError):
    """A stored file that this release cannot read. It is reported, and never removed."""


class _Versioned(msgspec.Struct):
    format: int = 1


def read_stored(path: Path, kind: type[T], newest: int) -> T:
    """Reads a JSON file whose `format` is at most `newest`."""
    content = path.read_bytes()
    try:
        found = msgspec.json.decode(content, type=_Versioned).format
        if found > newest:
            raise DamagedFile(f"{path} has format {found}, from a later release", "upgrade flow to read it")
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedFile(f"{path} is damaged: {error}") from None


def write_stored(path: Path, value: object, *, durable: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, msgspec.json.encode(value) + b"\n", durable=durable)


def new_run_id(timestamp: datetime) -> str:
    """Sorts by time, and is unique across hosts, so that results folders merge by copying."""
    return f"{timestamp:%Y%m%d_%H%M%S}_{os.urandom(3).hex()}"


class Results:
    def __init__(self, root: Path, runs: Path | None = None) -> None:
        """`runs` is for runs that are only a means, and stay out of history."""
        self.root = Path(os.path.abspath(root))
        self.runs = runs or self.root / "runs"
        self.traces = self.root / "traces"
        self.report = self.root / "report"
        self.published = self.root / "published"
        self.packages = self.root / "packages"
        self.index = self.root / ".index"
        """Derived files, which may be deleted at any time."""
        self.damaged: dict[str, DamagedFile] = {}
        """The runs that `heads` had to leave out."""

    def run_folder(self, run_id: str) -> Path:
        return self.runs / run_id

    def log_of(self, run_id: str, step: StepRecord) -> str | None:
        return step.log and os.path.join(self.runs, run_id, step.log)

    def load(self, run_id: str) -> RunRecord:
        path = self.runs / run_id / "run.json"
        run = read_stored(path, RunRecord, FORMAT)
        if run.id != run_id:
            raise DamagedFile(f"{path} is the record of run {run.id}", f"name its folder {run.id}")
        if run.status == "running" and not self.is_running(run_id):
            # It may have ended between the two looks.
            run = read_stored(path, RunRecord, FORMAT)
            if run.status == "running":
                run.status = "interrupted"
        if run.status in ("running", "interrupted") and not run.steps:
            recover(run, path.parent)
        return run

    def save(self, run: RunRecord) -> None:
        write_stored(self.runs / run.id / "run.json", run, durable=run.measured)

    def is_running(self, run_id: str) -> bool:
        try:
            with open(self.runs / run_id / ".running", "rb") as marker:
                fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def is_pinned(self, run_id: str) -> bool:
        return os.path.exists(f"{self.runs}/{run_id}/pinned")

    def heads(self) -> list[RunHead]:
        """Every run, oldest first. Only new and changed records are read."""
        index = self.index / "runs"
        known: dict[str, RunHead] = {}
        with suppress(OSError, ValueError):
            known = {head.id: head for head in msgspec.msgpack.decode(index.read_bytes(), type=list[RunHead])}
        heads = []
        runs = str(self.runs)
        for run_id in os.listdir(runs) if os.path.isdir(runs) else ():
            try:
                status = os.stat(f"{runs}/{run_id}/run.json")
                stamp = (status.st_size, status.st_mtime_ns)
                head = known.get(run_id)
                if head is None or head.stamp != stamp or head.status == "running":
                    head = _head(self.load(run_id), stamp)
                heads.append(head)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except DamagedFile as error:
                self.damaged[run_id] = error
        heads.sort(key=lambda head: (head.timestamp, head.stamp[1], head.id))
        if heads != list(known.values()):
            # A folder that cannot be written is still readable, only more slowly.
            with suppress(OSError):
                self.index.mkdir(exist_ok=True)
                write_atomically(index, msgspec.msgpack.encode(heads))
        return heads

    def find(self, name: str = "latest") -> RunRecord:
        """The run with this id or start or end of an id, or the newest with this label.

        `latest` is the newest of all, and `NAME~N` counts N runs back.
        """
        heads = self.heads()
        if name in self.damaged:
            raise self.damaged[name]
        if not heads:
            raise FlowError(f"there are no runs in {self.root}", "name another folder with --results")
        base, _, back = name.rpartition("~")
        if not (base and back.isdecimal()):
            base, back = name, "0"
        found = [head for head in heads if base in (head.id, head.label, "latest")]
        if not found:
            found = [head for head in heads if head.id.startswith(base) or head.id.endswith(f"_{base}")]
            if len(found) > 1:
                raise FlowError(f"'{base}' is the start of {len(found)} run ids", "`flow runs` lists them")
        if not found:
            names = {"latest", *(head.label for head in heads), *(head.id for head in heads[-5:])}
            raise FlowError(f"there is no run '{base}' in {self.root}", suggest(base, names, "latest ones"))
        if int(back) >= len(found):
            raise FlowError(f"there is no run '{name}': '{base}' has only {len(found)}")
        return self.load(found[-1 - int(back)].id)


def _head(run: RunRecord, stamp: tuple[int, int]) -> RunHead:
    return RunHead(
        run.id, run.workflow, run.label, run.host, run.timestamp, run.status, run.seconds, run.measured, stamp
    )
