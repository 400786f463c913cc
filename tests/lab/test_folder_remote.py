"""A folder as the shared store: wrong URLs, unsound objects, and the merging of history."""

import io
import json
import shutil
import subprocess
import sys
import tarfile

import pytest
import zstandard

from engine.errors import FlowError
from engine.lab.remote.bucket import Bucket
from engine.lab.remote.entries import PREFIX, SharedRecord
from engine.lab.remote.packing import Archive, ArchiveStore
from engine.store.digests import digest_bytes
from lab.jobs import TRACED
from support import FLOW, Project

pytestmark = [pytest.mark.xdist_group("s3"), pytest.mark.usefixtures("s3_head_start")]

BUILD = "steps: {build: {run: 'echo ${{ out }} > ${{ out }}/f'}}"


@pytest.fixture
def shared(project, tmp_path):
    project.env["FLOW_REMOTE"] = str(tmp_path / "shared store")
    return tmp_path / "shared store"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("ftp://127.0.0.1/x", "a remote cannot start with ftp://"),
        ("http://127.0.0.1:1/bucket", "goes in $AWS_ENDPOINT_URL"),
        ("s3://key:hunter2@bucket/x", "has a user, a password, a port or a query"),
        ("az://container/x?sig=hunter2", "has a user, a password, a port or a query"),
        ("s3:///x", "names no bucket"),
        ("s3:/bucket/x", "needs two slashes after s3:"),
        ("file://", "names no folder"),
        ("file://host/x", "a folder on another host"),
    ],
)
def test_a_wrong_url_is_refused_and_not_repeated(url, message):
    # Making one sends no request.
    with pytest.raises(FlowError) as refused:
        Bucket(url)

    assert message in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_a_wrong_url_runs_nothing(project):
    project.workflow(BUILD)

    assert "names no bucket" in project.run("--remote", "s3:///x", "--offline", status=2).stderr
    assert "names no folder" in project.flow("results", "pull", "", status=2).stderr
    assert not project.results.exists()


def test_a_forced_build_repairs_a_shared_copy_with_the_same_digest(project, shared):
    project.workflow(BUILD)
    project.run()
    [part] = shared.glob("cache/v1/parts/*")
    part.write_bytes(b"damaged")
    shutil.rmtree(project.home)
    project.run("--force", "build")
    shutil.rmtree(project.home)

    assert project.run().statuses == {"build": "cached"}


def test_a_folder_is_named_by_a_path_or_a_url_and_works_offline(project, shared):
    project.workflow(BUILD)
    project.run("--remote", "../shared store")
    shutil.rmtree(project.home)

    assert project.run("--remote", shared.as_uri(), "--offline").statuses == {"build": "cached"}


def test_a_folder_that_cannot_be_used_costs_one_warning(project, shared):
    shared.write_text("a file")
    project.workflow("steps: {a: {run: echo a}, b: {run: echo b}}")

    ran = project.run()

    assert (ran.ran, ran.stderr.count("warning:")) == ({"a", "b"}, 1)


def test_what_a_failed_build_left_makes_way_for_an_entry_that_cannot_move(project, shared):
    project.workflow(BUILD)
    out = project.run().step("build").out
    shutil.rmtree(project.home)
    out.mkdir(parents=True)
    (out / "leftover").touch()

    fetched = project.run().step("build")

    assert (fetched.status, [path.name for path in fetched.out.iterdir()]) == ("cached", ["f"])


def test_an_output_with_a_pipe_stays_here(project, shared):
    project.workflow("steps: {odd: {run: 'mkfifo ${{ out }}/pipe'}}")

    assert "does not get odd: 'pipe' is a pipe" in project.run().stderr
    assert not list(shared.rglob("keys/*"))


def archive_of(shared, prefix, *members):
    """Stores a well-formed archive of (name, kind, link target) that flow would never make."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for name, kind, target in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            tar.addfile(info, io.BytesIO())
    part = zstandard.compress(stream.getvalue())
    (shared / prefix / "parts" / digest_bytes(part)).write_bytes(part)
    return Archive([(digest_bytes(part), len(part))], len(stream.getvalue()))


@pytest.mark.parametrize(
    "fault", ["climbs", "absolute", "through a link", "hard link", "other files", "too long", "entry name"]
)
def test_a_download_writes_nothing_outside_its_entry(project, shared, tmp_path, fault):
    project.workflow(BUILD)
    project.run()
    shutil.rmtree(project.home)
    store, outside = ArchiveStore(Bucket(str(shared)), PREFIX), tmp_path / "outside"
    outside.mkdir()
    [name] = [f"keys/{name}" for name in store.names("keys")]
    record = store.read(name, SharedRecord)
    members = {
        "climbs": [("../../../../outside/f", tarfile.REGTYPE, "")],
        "absolute": [(f"{outside}/f", tarfile.REGTYPE, "")],
        "through a link": [("way", tarfile.SYMTYPE, str(outside)), ("way/f", tarfile.REGTYPE, "")],
        "hard link": [("f", tarfile.LNKTYPE, str(project.root / "flow.yaml"))],
        "other files": [("f", tarfile.REGTYPE, "")],
    }
    if fault in members:
        record.archive = archive_of(shared, PREFIX, *members[fault])
    elif fault == "too long":
        record.archive.length = 100
    else:
        record.entry += "/../../../../outside/entry"
    store.write(name, record)

    ran = project.run()

    assert "the shared copy is damaged" in ran.step("build").why
    assert ran.read("build", "f") == f"{ran.step('build').out}\n"
    assert list(outside.iterdir()) == []


def test_memory_does_not_grow_with_the_entry(project, shared):
    project.workflow("steps: {large: {run: 'head -c 120000000 /dev/urandom > ${{ out }}/data'}}")
    measured = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        " print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    for expected in ("1 ran", "1 cached"):
        command = [sys.executable, "-c", measured, *FLOW, "run", "flow.yaml"]
        shown = subprocess.check_output(command, cwd=project.root, env=project.env, text=True)
        shutil.rmtree(project.home)

        assert expected in shown
        assert int(shown.split()[-1]) < 130_000
    shutil.rmtree(shared)


def files_of(project):
    found = (path for kind in ("runs", "traces", "packages") for path in project.results.glob(f"{kind}/**/*"))
    return {path.relative_to(project.results): path.read_bytes() for path in found if path.is_file()}


@pytest.fixture
def other(shared, tmp_path):
    second = Project(tmp_path / "other")
    second.env["FLOW_REMOTE"] = str(shared)
    return second


def test_two_histories_merge(project, other):
    for each in (project, other):
        each.workflow(TRACED)
    ours, theirs = (each.run("--tracers", "noting").json["id"] for each in (project, other))
    project.write("results/packages/0123.json", "{}")

    assert project.flow("results", "push", "--logs", "--traces").stdout == (
        "Pushed 1 run, the logs of 1 run, the traces of 1 run, 1 package list.\n"
    )
    other.flow("results", "push", "--logs", "--traces")
    assert project.flow("results", "pull", "--json").json["runs"] == [theirs]
    assert not (project.results / "runs" / theirs / "logs").exists()

    project.flow("accept", ours, "bench")
    assert project.flow("results", "push").stdout == "Pushed 0 runs, 1 acceptance.\n"
    for each in (project, other):
        each.flow("results", "pull", "--logs", "--traces")
    assert files_of(project) == files_of(other)
    assert other.flow("results", "pull", "--logs", "--traces").stdout == "Pulled 0 runs.\n"


def test_a_damaged_run_is_left_out_until_it_is_pushed_again(project, other, shared):
    project.workflow(BUILD)
    first = project.run().json["id"]
    project.flow("results", "push")
    [part] = shared.glob("results/v1/parts/*")
    part.write_bytes(part.read_bytes()[:-1])
    second = project.run().json["id"]
    project.flow("results", "push")

    pulled = other.flow("results", "pull", "--json", status=1)

    assert pulled.json["runs"] == [second]
    assert f"runs/{first} is left out" in pulled.stderr
    project.flow("results", "push", "--force")
    assert other.flow("results", "pull", "--json").json["runs"] == [first]


def test_a_run_that_lists_files_outside_the_traces_is_not_pulled(project, other):
    project.workflow(BUILD)
    file = project.results / "runs" / project.run().json["id"] / "run.json"
    capture = {"step": "build", "subject": "build", "tracer": "t", "files": {"../flow.yaml": "raw"}}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"captures": [capture]}))
    assert project.flow("results", "push", "--traces").stdout == "Pushed 1 run.\n"

    assert "lists a capture outside traces/" in other.flow("results", "pull", status=1).stderr
    assert files_of(other) == {}


def test_push_and_pull_say_what_is_wrong(project, shared):
    assert "there are no results in" in project.flow("results", "push", status=2).stderr
    assert (
        "Missing argument 'URL'" in project.flow("results", "pull", status=2, env={"FLOW_REMOTE": ""}).stderr
    )
    shared.write_text("a file")
    assert f"cannot use {shared}" in project.flow("results", "pull", status=2).stderr
