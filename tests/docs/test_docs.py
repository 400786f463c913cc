"""The examples in the README and the docs agree with the product."""

import re
import shlex
import textwrap
from contextlib import suppress

import click
import pytest

from engine.cli.main import flow
from engine.results.folder import Results
from engine.session.planning import Request, open_planner
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(text) for language, text in found if language in languages]


def workflows(page):
    return [text for text in blocks(page, "yaml") if re.search(r"^steps:\n +\w", text, re.MULTILINE)]


@pytest.mark.parametrize("page", [page for page in PAGES if workflows(page)], ids=lambda page: page.name)
def test_every_workflow_is_valid(page, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOW_HOME", str(tmp_path / "cache"))
    for number, text in enumerate(workflows(page)):
        file = tmp_path / f"{number}.yaml"
        file.write_text(text)
        assert open_planner(
            Request(workflow=str(file), results=Results(tmp_path)), need_params=False
        ).ordered()


def test_the_readmes_workflow_is_short_and_runs(project):
    text = workflows(ROOT / "README.md")[0]
    assert len(text.splitlines()) <= 10
    project.workflow(text)
    assert project.run().json["measurements"]
    assert "cached" in project.run().statuses.values()


@pytest.mark.parametrize(
    "page", ["language.md", pytest.param("caching.md", marks=pytest.mark.programs("cc"))]
)
def test_the_examples_that_need_nothing_else_run(project, page):
    examples = [text for text in workflows(ROOT / "docs" / page) if "example.org" not in text]
    assert examples
    for text in examples:
        project.workflow(text)
        assert set(project.run().statuses.values()) == ({"ran", "skipped"} if " if: " in text else {"ran"})


def command_lines(page):
    """Each `flow …` in a shell block or in backticks, as words."""
    shell = "\n".join(blocks(page, "sh", "console", "bash")).replace("\\\n", " ")
    inline = re.findall(r"`((?:\./)?flow [^`]+)`", page.read_text())
    for line in [*re.findall(r"^(?:\$ )?((?:\./)?flow .*)", shell, re.MULTILINE), *inline]:
        with suppress(ValueError):
            yield shlex.split(re.split(r" [|>&;]| -- ", line)[0], comments=True)[1:]


@each_page
def test_every_command_and_option_exists(page):
    for words in command_lines(page):
        command, context = flow, click.Context(flow)
        rest = list(words)
        while isinstance(command, click.Group) and rest and re.fullmatch(r"[a-z]+", rest[0]):
            if rest[0] in ("passed", "failed", "regressed"):
                break
            command = command.get_command(context, rest.pop(0))
            assert command, words
        options = {name for param in command.params for name in (*param.opts, *param.secondary_opts)}
        used = {word.partition("=")[0] for word in rest if re.match(r"--[a-z]", word)}
        assert used <= options | {"--help"}, words


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]
