"""A run's use of the shared cache: downloads on a miss, uploads in the background, and never a failure."""

import threading
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue

from engine import log
from engine.errors import Cancelled, FlowError, as_flow_error, describe
from engine.execute.context import Context
from engine.lab.remote.bucket import Bucket, Damaged, Unavailable
from engine.lab.remote.entries import PREFIX, CannotUse, Downloader, Uploader
from engine.lab.remote.packing import ArchiveStore, Expired
from engine.quantities import format_size
from engine.store.cache import Record

_THREADS = 8
_WORTH_TELLING_BYTES = 50_000_000
_WORTH_TELLING_SECONDS = 1.0


class SharedCache:
    def __init__(self, bucket: Bucket, context: Context, *, read_only: bool) -> None:
        self._url = bucket.url
        self._context = context
        self._reads, self._writes = True, not read_only
        store = ArchiveStore(bucket, PREFIX, self._turn)
        self._downloader = Downloader(store, context.cache, self._pause, context.supervisor.check_stopped)
        self._uploader = Uploader(store, context.cache, self._downloader.unsound)
        self._settled: set[str] = set()
        """Keys that were downloaded, or are queued for upload."""
        self._offers: SimpleQueue[Record | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._told: set[str] = set()
        self._telling = threading.Lock()

    def fetch(self, key: str, host_paths: list[str], step_id: str) -> str:
        try:
            if self._reads and (shared := self._downloader.find(key, host_paths)):
                if shared.archive.length > _WORTH_TELLING_BYTES:
                    size = format_size(shared.archive.length)
                    self._context.observer.waiting(step_id, f"{size} from the shared cache")
                self._downloader.download(shared)
                self._settled.add(key)
        except CannotUse as refusal:
            return refusal.problem
        except Expired:
            return "part of the shared copy has expired"
        except Damaged as error:
            self._warn("damaged", f"is damaged: {error.problem}. What is damaged is built here")
            return "the shared copy is damaged"
        except Unavailable as error:
            self._warn("away", f"cannot be used: {error.problem}. This run goes on without it")
            self._reads = self._writes = False
        except OSError as error:
            self._warn("local", f"has an entry that cannot be unpacked here: {describe(error)}")
        return ""

    def offer(self, record: Record) -> None:
        if self._writes and record.key not in self._settled:
            self._settled.add(record.key)
            self._offers.put(record)
            if len(self._threads) < _THREADS:
                self._threads.append(threading.Thread(target=self._upload_all, daemon=True))
                self._threads[-1].start()

    def finish(self) -> None:
        """Waits for the uploads. Those of a run that is being stopped end at once."""
        for _ in self._threads:
            self._offers.put(None)
        notice = threading.Timer(
            _WORTH_TELLING_SECONDS, self._context.observer.waiting, ["uploads", "the shared cache"]
        )
        notice.start()
        try:
            for thread in self._threads:
                thread.join()
        finally:
            notice.cancel()

    def _upload_all(self) -> None:
        with suppress(Cancelled):
            while record := self._offers.get():
                if self._writes:
                    with log.within_step(record.step):
                        self._upload(record)

    def _upload(self, record: Record) -> None:
        context = self._context
        # An output whose inputs changed under it has a record, and no key that finds it.
        current = context.cache.pointed_at(record.key)
        if current is None or current.entry != record.entry:
            return
        try:
            self._uploader.upload(current, replace=record.step in context.options.forced)
        except Unavailable as error:
            self._writes = False
            self._warn("away", f"takes no uploads: {error.problem}. A later run sends what is missing")
        except (FlowError, OSError) as error:
            problem = as_flow_error(error).problem
            self._warn("unfit", f"does not get {record.step}: {problem}")

    def _turn(self) -> AbstractContextManager[object]:
        """Takes a share of the machine, so that no transfer runs during a measurement."""
        self._context.supervisor.check_stopped()
        if not self._reads:
            raise Unavailable("it was given up")
        return self._context.machine.hold(self._pause, alone=False)

    def _pause(self) -> None:
        self._context.supervisor.stopping.wait(0.25)
        self._context.supervisor.check_stopped()

    def _warn(self, kind: str, text: str) -> None:
        log.info("remote trouble", problem=text)
        with self._telling:
            if kind not in self._told:
                self._told.add(kind)
                self._context.observer.warned(
                    self._context.secrets.mask(f"the shared cache {self._url} {text}")
                )
