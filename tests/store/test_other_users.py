"""A cache that several users write."""

import hashlib
import os
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from engine.files import remove_tree
from support import FLOW, Project, commit

GROUP, ANN, BEN = 54320, 54321, 54322
WORKFLOW = """
    params: {code: 0}
    steps:
      source:
        git: {url: "file://BASE/repository"}
      file:
        download: {url: "file://BASE/file", sha256: "CHECKSUM"}
      build:
        run: |
          mkdir -p ${{ work }}/objects ${{ out }}/bin
          cat ${{ steps.source.out }}/f ${{ steps.file.out }}/file > ${{ work }}/objects/o
          cp ${{ work }}/objects/o ${{ out }}/bin/
          flow --version
          exit ${{ params.code }}
        locks: [device]
      use:
        cache: false
        run: cat ${{ steps.build.out }}/bin/o
"""


class Team:
    """One checkout and one cache, which is the group's."""

    def __init__(self, base):
        self.project = project = Project(base)
        project.home.mkdir()
        for folder in (base, project.root, project.home):
            os.chown(folder, 0, GROUP)
            folder.chmod(0o2775)
        commit(base / "repository", {"f": "source\n"})
        (base / "file").write_text("file\n")
        (base / ".gitconfig").write_text("[safe]\ndirectory = *\n")
        project.env |= {"HOME": str(base), "PATH": "/usr/bin:/bin"}
        checksum = hashlib.sha256(b"file\n").hexdigest()
        project.workflow(WORKFLOW.replace("BASE", str(base)).replace("CHECKSUM", checksum))

    def flow(self, user, *args, umask=0o002, **options):
        identity = {"user": user, "group": user, "extra_groups": [GROUP], "umask": umask}
        return self.project.flow(*args, env={"FLOW_RESULTS": f"results{user}"}, **identity, **options)

    def run(self, user, *args, **options):
        return self.flow(user, "run", "flow.yaml", "--json", *args, **options)


@pytest.fixture
def team():
    if subprocess.call(["sh", "-c", '"$@" --version', "-", *FLOW], user=ANN, cwd="/"):
        pytest.skip("other users cannot run this Python")
    # pytest's own folders are private.
    base = Path(tempfile.mkdtemp(dir="/tmp"))
    yield Team(base)
    remove_tree(base)


@pytest.mark.root
@pytest.mark.parametrize(("first", "umask"), [(ANN, 0o002), (ANN, 0o022), (ANN, 0o077), (0, 0o077)])
def test_what_one_user_leaves_fails_no_step_of_another(team, first, umask):
    if first == 0:
        os.chown(team.project.home, BEN, BEN)
        team.project.home.chmod(0o700)
    failed = team.run(first, "-p", "code=1", umask=umask, status=1).step("build")

    second = team.run(BEN)
    team.flow(BEN, "cache", "verify")

    assert second.ran == ({"build", "use"} | ({"source", "file"} if umask == 0o077 else set()))
    assert "warning" not in second.stderr
    left = team.flow(first, "shell", "build", "--", "sh", "-c", "cd ..; pwd", umask=umask)
    assert stat.S_IMODE(os.stat(left.stdout.strip()).st_mode) & 0o077 == 0
    assert (failed.out / "bin/o").exists()

    team.flow(BEN, "cache", "clear", status=0 if umask != 0o022 else 1)
    assert "build" in team.run(BEN).ran
    assert team.run(first, umask=umask).ran == {"use"}


@pytest.mark.root
def test_an_output_with_a_private_file_is_a_miss_for_others(team):
    team.project.workflow("""
        steps:
          make: {run: 'echo x > ${{ out }}/f; chmod 600 ${{ out }}/f'}
          use: {cache: false, run: 'cat ${{ steps.make.out }}/f'}
    """)
    team.run(ANN)

    team.flow(BEN, "cache", "verify")

    assert "its cached output is another user's, and cannot be read" in team.run(BEN).step("make").why


@pytest.mark.root
def test_each_user_collects_their_own_folders_and_trash(team):
    team.project.workflow("steps: {a: {cache: false, run: 'touch ${{ work }}/f'}}")
    team.run(ANN)
    root = team.project.home / "v1"
    (left := root / "trash" / f"{'0' * 16}-0-0").mkdir(0o700)
    os.chown(left, ANN, GROUP)
    (left / "f").touch()

    assert "warning" not in team.run(BEN).stderr
    team.flow(BEN, "cache", "clear")

    assert [path.parts[-4] for path in root.glob("**/work/*/f")] == ["v1"]
    team.run(ANN)
    assert not left.exists()


@pytest.mark.root
def test_files_of_roots_in_the_owners_folders_are_set_aside(team):
    team.run(ANN, "-p", "code=1", status=1)
    root = team.project.home / "v1"
    for folder in (*root.glob("work/*"), root / "mirrors", root / "bin", *root.glob("scratch/*/tmp")):
        (folder / "left").touch()
        os.chown(folder, 0, 0)
        folder.chmod(0o700)

    assert team.run(ANN, "--force", "source").ran == {"source", "build", "use"}


@pytest.mark.parametrize(("home", "folders"), [(0o2775, 0o2775), (0o755, 0o700), (0o1777, 0o700)])
def test_the_caches_folders_are_open_to_those_who_can_write_its_home(project, home, folders):
    project.home.mkdir()
    project.home.chmod(home)
    project.workflow("""
        steps:
          a: {run: 'cd ${{ out }}/../..; stat -c %a locks/* leases/.guard leases/* > ${{ out }}/modes'}
    """)

    modes = project.run(umask=0o077).read("a", "modes").split()

    assert set(modes) == {"666", "644"}
    for name in (".", "entries", "keys", "leases", "locks", "memory", "trash", "users"):
        assert stat.S_IMODE((project.home / "v1" / name).stat().st_mode) == folders


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write any folder")
def test_a_cache_that_cannot_be_written_is_refused_before_anything_runs(project):
    project.workflow("steps: {a: {run: 'true'}}")
    (project.home / "v1/keys").mkdir(0o500, parents=True)

    refused = project.run(status=2)

    assert f"cannot write the cache: {project.home}/v1/keys: Permission denied" in refused.stderr


@pytest.mark.parametrize(("above", "expected"), [(0o2775, 0o2775), (0o700, 0o755), (0o1777, 0o755)])
def test_a_cache_that_flow_makes_is_shared_as_the_folder_above_is(project, above, expected):
    folder = project.root / "above"
    folder.mkdir()
    folder.chmod(above)
    project.workflow("steps: {s: {run: 'true'}}")

    project.run(env={"FLOW_HOME": str(folder / "cache/flow")}, umask=0o022)

    for name in ("cache", "cache/flow", "cache/flow/v1", "cache/flow/v1/entries"):
        assert stat.S_IMODE((folder / name).stat().st_mode) == expected
