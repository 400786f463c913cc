"""A step's log. Processes write straight to the file, unless secrets have to be masked on the way."""

import os
import select
import threading
from pathlib import Path

from engine import log
from engine.execute.secrets import Secrets

_READ_BYTES = 1 << 16
_PIPE_BYTES = 1 << 20


class Log:
    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self.descriptor = self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        """Where processes write."""
        self._masker = None
        self._closing = False
        if secrets:
            source, self.descriptor = os.pipe()
            self._masker = threading.Thread(target=self._mask, args=(source, secrets), daemon=True)
            self._masker.start()

    def write(self, content: bytes | str) -> None:
        with open(self.descriptor, "wb", closefd=False) as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)

    def close(self) -> None:
        if self._masker:
            self._closing = True
            os.close(self.descriptor)
            self._masker.join()
        os.close(self._file)

    def _mask(self, source: int, secrets: Secrets) -> None:
        readable = select.poll()
        readable.register(source, select.POLLIN)
        # A daemon may keep the pipe open, so after the step only what is already in it is read.
        rest, left = b"", _PIPE_BYTES
        while left > 0:
            closing = self._closing
            if not readable.poll(0 if closing else 200):
                if closing:
                    break
                continue
            if not (chunk := os.read(source, _READ_BYTES)):
                break
            left -= len(chunk) * closing
            masked, rest = secrets.mask_start(rest + chunk, is_all=False)
            self._append(masked)
        self._append(secrets.mask_start(rest, is_all=True)[0])
        os.close(source)

    def _append(self, content: bytes) -> None:
        # On a full disk the pipe must still be drained, or the step would hang.
        with log.ignoring(OSError, while_="writing a step's log"):
            os.write(self._file, content)
