"""The `packages` action, against a small channel on loopback."""

import base64
import hashlib
import io
import json
import os
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import rattler

from engine.actions.packages import condarc
from engine.errors import FlowError

PACKAGES = {
    "flow-test-plain": ([], "bin/plain"),
    "flow-test-scripted": ([], "bin/.flow-test-scripted-post-link.sh"),
    "flow-test-modern": (["__glibc >=2.99", "__cuda >=99"], "bin/modern"),
    "flow-test-tuned": (["__archspec 1.* k10"], "bin/tuned"),
}


def write_package(folder, name, depends, file):
    index = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "depends": depends}
    index |= {"subdir": "noarch", "noarch": "generic"}
    members = {"info/index.json": json.dumps(index), "info/files": file, file: 'touch "$PREFIX/ran"'}
    path = folder / f"{name}-1.0-0.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for member, text in members.items():
            header = tarfile.TarInfo(member)
            header.size = len(text)
            archive.addfile(header, io.BytesIO(text.encode()))
    content = path.read_bytes()
    return path.name, index | {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        server = self.server
        if (
            server.login
            and self.headers["Authorization"] != f"Basic {base64.b64encode(server.login).decode()}"
        ):
            return self.send_error(401)
        if self.command == "GET" and self.path.endswith("noarch/repodata.json") and server.mishaps:
            return self.send_error(server.mishaps.pop())
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(project, tmp_path):
    noarch = tmp_path / "served/conda-forge/noarch"
    noarch.mkdir(parents=True)
    listed = dict(write_package(noarch, name, *content) for name, content in PACKAGES.items())
    (noarch / "repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": listed}))
    theirs = ("CONDA", "XDG_", "PIXI_", "RATTLER_")
    project.env = {name: value for name, value in project.env.items() if not name.startswith(theirs)}
    project.env |= {"HOME": str(project.root), "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    project.workflow("""
        params: {spec: plain}
        steps:
          tools: {packages: ["flow-test-${{ params.spec }}"]}
    """)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")) as server:
        server.url, server.login, server.mishaps = f"http://127.0.0.1:{server.server_port}", None, []
        project.write(".condarc", f"channel_alias: {server.url}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_mirror_with_a_login_is_used_and_kept_out_of_the_results(project, mirror):
    mirror.login = b"me:hunter2"
    url = mirror.url.replace("//", "//me:${PASSWORD}@")
    project.write(".condarc", f"\ufeffcustom_channels:\r\n  conda-forge: {url}/\r\n")

    refused = project.run(env={"PASSWORD": "hunter3"}, status=1)
    run = project.run("-vv", "--log-format=json", env={"PASSWORD": "hunter2"})

    assert [event["packages"] for event in run.logged("solve") + run.logged("install")] == [1, 1]
    assert "hunter" not in run.stderr
    assert "401" in refused.step("tools").error
    assert (run.step("tools").out / "bin/plain").exists()
    assert mirror.url.removeprefix("http://") not in json.dumps(run.step("tools").pinned)
    stored = [path for folder in (project.results, run.step("tools").out) for path in folder.rglob("*")]
    assert not [path for path in stored if path.is_file() and b"hunter" in path.read_bytes()]


def test_rattlers_mirror_is_used_and_a_skipped_link_script_is_named(project, mirror):
    (project.root / ".condarc").unlink()
    origin = rattler.Channel("conda-forge").base_url
    settings = f'run-post-link-scripts = "insecure"\n[mirrors]\n"{origin}" = ["{mirror.url}/conda-forge"]'
    project.write(".config/rattler/config.toml", settings)

    run = project.run("-pspec=scripted")

    [warning] = run.json["warnings"]
    assert "flow-test-scripted has a post-link script, which flow does not run" in warning
    assert not (run.step("tools").out / "ran").exists()


def test_a_solve_outlasts_a_mirrors_mishaps(project, mirror):
    mirror.mishaps = [403, 503]

    run = project.run()

    assert not mirror.mishaps
    assert not run.json["warnings"]


def test_a_list_solved_for_another_host_is_refused_with_the_way_out(project, mirror):
    other_host = {"CONDA_OVERRIDE_GLIBC": "2.99", "CONDA_OVERRIDE_CUDA": "99"}
    project.run("-pspec=modern", env=other_host)

    elsewhere = {"FLOW_HOME": str(project.root / "another-cache")}
    old = project.run(
        "-pspec=modern", env=elsewhere | other_host | {"CONDA_OVERRIDE_GLIBC": "2.28"}, status=1
    )
    bare = project.run("-pspec=modern", env=elsewhere | other_host | {"CONDA_OVERRIDE_CUDA": ""}, status=1)

    assert "needs __glibc >=2.99, and this host has __glibc 2.28" in old.step("tools").error
    assert "--refresh" in old.step("tools").error
    assert "needs __cuda >=99, and this host has no __cuda" in bare.step("tools").error


def test_a_list_solved_on_another_cpu_is_only_a_doubt(project, mirror):
    assert not project.run("-pspec=tuned", env={"CONDA_OVERRIDE_ARCHSPEC": "k10"}).json["warnings"]

    run = project.run("-pspec=tuned", env={"FLOW_HOME": str(project.root / "another-cache")})

    assert "needs __archspec 1.* k10" in run.json["warnings"][0]


@pytest.fixture
def home(project, monkeypatch):
    for name in (
        "CONDARC",
        "CONDA_PREFIX",
        "CONDA_ROOT",
        "CONDA_CHANNELS",
        "CONDA_CHANNEL_ALIAS",
        "XDG_CONFIG_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(project.root))
    return project


@pytest.mark.parametrize(
    ("files", "variables", "urls"),
    [
        ({".condarc": "channels: [defaults, 'file:///a/conda-forge/']"}, {}, ["a/conda-forge"]),
        ({".conda/condarc.d/x.yml": "channel_alias: file:///a", ".condarc": ""}, {}, ["a/conda-forge"]),
        (
            {".conda/condarc": "channel_alias: file:///a", ".condarc": "channel_alias: file:///b"},
            {},
            ["b/conda-forge"],
        ),
        ({".condarc": "channel_alias: file:///a"}, {"CONDA_CHANNEL_ALIAS": "file:///b"}, ["b/conda-forge"]),
        (
            {".condarc": "custom_channels: {conda-forge: 'file:///a'}"},
            {"CONDA_CHANNEL_ALIAS": "file:///b"},
            ["a/conda-forge"],
        ),
        ({".condarc": "mirrored_channels: {conda-forge: ['file:///a', 'file:///b']}"}, {}, ["a", "b"]),
        ({}, {"CONDA_CHANNELS": "defaults, file:///a/conda-forge"}, ["a/conda-forge"]),
    ],
)
def test_condas_settings_apply_in_condas_order(home, monkeypatch, files, variables, urls):
    for name, text in files.items():
        home.write(name, text)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    assert condarc.mirrors("conda-forge") == [f"file:///{url}" for url in urls]


@pytest.mark.parametrize("text", ["channels: [", "custom_channels: [a]", "just words"])
def test_a_damaged_condarc_is_named(home, text):
    file = home.write(".condarc", text)

    with pytest.raises(FlowError, match=f"cannot read conda's settings in {file}: "):
        condarc.mirrors("conda-forge")


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads every file")
def test_an_unreadable_condarc_is_named_with_a_hint(home, monkeypatch):
    file = home.write("settings.yml", "")
    file.chmod(0)
    monkeypatch.setenv("CONDARC", str(file))

    with pytest.raises(FlowError, match=f"cannot read conda's settings: .*{file}") as raised:
        condarc.mirrors("conda-forge")

    assert "unset $CONDARC" in raised.value.hint
