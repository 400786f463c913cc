import json

import pytest

from engine.trace.readers import summarize


@pytest.fixture
def read(tmp_path):
    """Summarises text, bytes or a list of Chrome events in this process, which is quicker than `flow`."""

    def read(*contents, stated="auto", whole=True):
        files = {}
        for number, content in enumerate(contents):
            content = json.dumps(content) if isinstance(content, list | dict) else content
            path = tmp_path / f"trace{number}"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            files[path] = stated
        return summarize(files, whole=whole)

    return read


@pytest.fixture
def span():
    def span(name, ts, dur, tid=1, **more):
        return {"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": 1, "tid": tid} | more

    return span
