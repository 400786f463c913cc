"""Stand-ins for GitHub and GitLab, which follow the real templates and run their real scripts.

They know only as much of each platform as the templates use, and fail on anything else.
"""

import json
import re
import shutil
import subprocess
import tarfile
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from support import ROOT, Project, commit, git

REPOSITORY = "team/kernels"
TOKEN = "a-token-for-the-tests"


class Comments(BaseHTTPRequestHandler):
    """Both platforms' comments, two to a page."""

    def do_GET(self):
        if self.path == "/api/v4/user":
            return self.answer(200, {"id": 7})
        if self.path == "/user":
            return self.answer(403, {})
        path, _, page = self.path.partition("&page=")
        start = int(page or 0)
        more = start + 2 < len(self.server.comments)
        link = {"Link": f'<{self.server.url}{path}&page={start + 2}>; rel="next"'} if more else {}
        return self.answer(200, self.server.comments[start : start + 2], link)

    def do_POST(self):
        gitlab = self.path == "/api/v4/projects/1/merge_requests/5/notes"
        assert gitlab or self.path == f"/repos/{REPOSITORY}/issues/5/comments"
        author = {"author": {"id": 7}} if gitlab else {"user": {"id": 41898282, "type": "Bot"}}
        self.server.comments.append({"id": len(self.server.comments)} | author | self.sent())
        self.answer(201, {})

    def do_PATCH(self):
        self.update(f"/repos/{REPOSITORY}/issues/comments/")

    def do_PUT(self):
        self.update("/api/v4/projects/1/merge_requests/5/notes/")

    def update(self, prefix):
        self.server.comments[int(self.path.removeprefix(prefix))] |= self.sent()
        self.answer(200, {})

    def sent(self):
        assert self.headers["Authorization"] == f"Bearer {TOKEN}"
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def answer(self, status, document, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


def serve(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server


@dataclass
class Job:
    status: int = 0
    log: str = ""
    summary: str = ""
    artifacts: dict[str, bytes] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)

    def artifact(self, ending):
        (content,) = [content for name, content in self.artifacts.items() if name.endswith(ending)]
        return content.decode()


class Platform:
    """A project's repository on a server, and a runner that starts each job with an empty disk."""

    def __init__(self, base):
        self.project = Project(base)
        self.server = base / "server"
        self.remote = self.server / f"{REPOSITORY}.git"
        self.runner = base / "runner"
        self.workspace = self.runner / "workspace"
        self.archive = base / "cache.tar"
        self.api = serve(Comments)
        self.api.comments = []
        git(base, "init", "--bare", "-b", "main", self.remote)

    def push(self):
        revision = commit(self.project.root, {})
        git(self.project.root, "push", self.remote, "main")
        return revision

    def files_in_history(self):
        if not git(self.remote, "branch", "--list", "flow-results"):
            return []
        return git(self.remote, "ls-tree", "-r", "--name-only", "flow-results").splitlines()

    def history(self):
        """The records of the runs on the results branch."""
        records = [name for name in self.files_in_history() if name.endswith("/run.json")]
        return [json.loads(git(self.remote, "show", f"flow-results:{name}")) for name in records]

    def start_job(self, shallow):
        shutil.rmtree(self.runner, ignore_errors=True)
        (self.runner / "temp").mkdir(parents=True)
        git(self.runner, "clone", *(["--depth=1"] if shallow else []), self.remote.as_uri(), self.workspace)
        return Job()

    def shell(self, job, script, env):
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=self.workspace,
            env=self.project.env | {"no_proxy": "127.0.0.1"} | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "Traceback (most recent call last)" not in done.stdout, done.stdout
        job.log += done.stdout
        job.status = job.status or done.returncode

    def save_cache(self, folder):
        # This format keeps times to the second, as GitLab's does.
        with tarfile.open(self.archive, "w", format=tarfile.GNU_FORMAT) as archive:
            archive.add(folder, ".")

    def restore_cache(self, folder):
        if self.archive.exists():
            folder.mkdir(parents=True)
            subprocess.run(["tar", "-xf", self.archive, "-C", folder], check=True)

    def upload(self, job, paths):
        for path in paths:
            files = [file for file in (path, *path.rglob("*")) if file.is_file()]
            job.artifacts |= {str(file): file.read_bytes() for file in files}


def evaluate(expression, context):
    """A GitHub expression. Its operators and its truth are Python's, and an absent name is null."""

    def translate(token):
        word = token[0]
        if word.startswith("'") or word in ("always", "cancelled", "==", "!="):
            return word
        return {"&&": " and ", "||": " or ", "!": " not "}.get(word) or f"look_up({word!r})"

    def look_up(name):
        value = context
        for key in name.split("."):
            value = (value or {}).get(key)
        return value

    code = re.sub(r"'[^']*'|[=!]=|!|&&|\|\||[A-Za-z][\w.-]*", translate, expression)
    return eval(code.strip(), {"look_up": look_up, "always": lambda: True, "cancelled": lambda: False})


def expand(value, context):
    def text(value):
        return json.dumps(value) if isinstance(value, bool) else "" if value is None else str(value)

    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: text(evaluate(found[1], context)), text(value))


def load(path):
    document = yaml.safe_load(path.read_text())
    # To PyYAML, `on` is true.
    return {"on" if key is True else key: value for key, value in document.items()}


class GitHub(Platform):
    def run(self, caller, event=None, inputs=None, variables=None, runner_env=None):
        """Runs a caller's one job, through the reusable workflow and the composite action."""
        workflows = self.project.root / ".github/workflows"
        document = load(workflows / caller)
        dispatch = (isinstance(document["on"], dict) and document["on"].get("workflow_dispatch")) or {}
        context = {
            "github": {"event": event or {}, "token": TOKEN, "run_id": 99},
            "runner": {"os": "Linux", "arch": "X64", "temp": self.runner / "temp"},
            "vars": {"FLOW_REPOSITORY": "team/flow"} if variables is None else variables,
            "inputs": {name: each.get("default") for name, each in dispatch.get("inputs", {}).items()},
        }
        context["inputs"] |= inputs or {}
        (call,) = document["jobs"].values()
        called = load(self.project.root / call["uses"])
        self._env = (runner_env or {}) | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.api.url,
            "GITHUB_SERVER_URL": self.server.as_uri(),
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": "99",
            "GITHUB_WORKSPACE": str(self.workspace),
            "RUNNER_TEMP": str(self.runner / "temp"),
        }
        context = self._bind(called["on"]["workflow_call"]["inputs"], call["with"], context)
        steps = called["jobs"]["run"]["steps"]
        job = self.start_job(shallow=expand(steps[1]["with"]["fetch-depth"], context) != "0")
        self._steps(job, steps, context, {})
        return job

    def _bind(self, declared, given, context):
        assert given.keys() <= declared.keys()
        values = {name: each.get("default") for name, each in declared.items()} | given
        return context | {
            "inputs": {name: expand(value, context) for name, value in values.items()},
            "steps": {},
        }

    def _steps(self, job, steps, context, env):
        for step in steps:
            condition = step.get("if", "'yes'").removeprefix("${{").removesuffix("}}")
            whatever_came = "always()" in condition or "cancelled()" in condition
            if (job.status and not whatever_came) or not evaluate(condition, context):
                continue
            own = {name: expand(value, context) for name, value in step.get("env", {}).items()}
            if "run" in step:
                context["steps"][step.get("id")] = {"outputs": self._script(job, step["run"], env | own)}
            else:
                self._action(job, step["uses"], step.get("with", {}), context, own)

    def _script(self, job, script, env):
        files = {name: self.runner / name for name in ("GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")}
        for file in files.values():
            file.write_text("")
        self.shell(job, script, self._env | env | {name: str(file) for name, file in files.items()})
        job.summary += files["GITHUB_STEP_SUMMARY"].read_text()
        return dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())

    def _action(self, job, uses, given, context, env):
        name = uses.partition("@")[0]
        values = {key: expand(value, context) for key, value in given.items()}
        if name == "actions/checkout":
            if "repository" in values:
                assert values["repository"] == "team/flow"
                (self.workspace / values["path"]).symlink_to(ROOT)
        elif name == "actions/cache/restore":
            self.restore_cache(Path(values["path"]))
        elif name == "actions/cache/save":
            self.save_cache(Path(values["path"]))
        elif name == "actions/upload-artifact":
            self.upload(job, map(Path, values["path"].splitlines()))
        else:
            action = load(self.workspace / name / "action.yml")
            inner = self._bind(action["inputs"], given, context)
            self._steps(
                job, action["runs"]["steps"], inner, env | {"GITHUB_ACTION_PATH": str(self.workspace / name)}
            )
            job.outputs = {key: expand(each["value"], inner) for key, each in action["outputs"].items()}


def included(root):
    """The header of the file that .gitlab-ci.yml includes, and its jobs with the inputs filled in."""
    (include,) = load(root / ".gitlab-ci.yml")["include"]
    header, body = yaml.safe_load_all((root / include["local"]).read_text())
    inputs = {name: each["default"] for name, each in header["spec"]["inputs"].items()}
    assert include["inputs"].keys() <= inputs.keys()
    inputs |= include["inputs"]
    mention = re.compile(r"\$\[\[ inputs\.([\w-]+) \]\]")

    def fill(node):
        if isinstance(node, dict):
            return {fill(key): fill(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(fill, node))
        if not isinstance(node, str):
            return node
        whole = mention.fullmatch(node)
        return inputs[whole[1]] if whole else mention.sub(lambda found: inputs[found[1]], node)

    return header, fill(body)


class GitLab(Platform):
    def __init__(self, base):
        super().__init__(base)
        # flow's repository as a job fetches it: the scripts, and links to what is installed already.
        self.engine = self.server / "flow"
        shutil.copytree(ROOT / "scripts/ci", self.engine / "scripts/ci")
        for name in ("flow", ".venv"):
            (self.engine / name).symlink_to(ROOT / name)
        commit(self.engine, {})

    def run(self, source, **variables):
        """Runs the one job that a pipeline from this source has. `variables` outrank the file's."""
        given = {
            "CI_PIPELINE_SOURCE": source,
            "CI_PROJECT_DIR": str(self.workspace),
            "CI_PROJECT_URL": f"{self.server.as_uri()}/{REPOSITORY}",
            "CI_API_V4_URL": f"{self.api.url}/api/v4",
            "CI_JOB_URL": f"{self.api.url}/jobs/99",
            "CI_JOB_TOKEN": "the-job's-token",
            "FLOW_REPOSITORY": self.engine.as_uri(),
        } | variables
        _, jobs = included(self.project.root)
        ((chosen, rule),) = [
            (each, rule)
            for each in jobs.values()
            for rule in [rule for rule in each.get("rules", ()) if self._holds(rule["if"], given)][:1]
        ]
        parent = jobs[chosen["extends"]]
        written = parent["variables"] | chosen.get("variables", {}) | rule.get("variables", {})
        env = {name: self._variable(value, given) for name, value in written.items()} | given
        spec = parent | chosen

        job = self.start_job(shallow=env.get("GIT_DEPTH") != "0")
        (cache,) = [self.workspace / path for path in spec["cache"]["paths"]]
        self.restore_cache(cache)
        self.shell(job, "\n".join(spec["before_script"] + spec["script"]), env)
        if "push" in self._variable(spec["cache"]["policy"], env) and cache.exists():
            self.save_cache(cache)
        artifacts = spec["artifacts"]
        if artifacts["when"] == "always" or not job.status:
            self.upload(
                job, [self.workspace / path for path in [*artifacts["paths"], artifacts["reports"]["junit"]]]
            )
        return job

    def _variable(self, value, known):
        if isinstance(value, dict):
            assert value["expand"] is False
            return value["value"]
        return re.sub(r"\$(\w+)", lambda found: known.get(found[1], ""), value)

    def _holds(self, rule, known):
        return eval(re.sub(r"\$(\w+)", lambda found: repr(known.get(found[1])), rule).replace("&&", "and"))
