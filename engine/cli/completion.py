"""`flow completion`, and what the shell offers for workflows, steps, params and runs."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import click
from click.shell_completion import CompletionItem, FishComplete

from engine.commands.list_ import Outline, outline
from engine.errors import FlowError
from engine.plan.params import from_command_line
from engine.results.folder import Results
from engine.spec.scalars import as_text
from engine.spec.workflow import library

Offers = Iterable[tuple[str, str]]
"""Each is a word and its help."""

_RUNS_OFFERED = 30

# click's own script splits `flow:nightly` and `ref=main` at the colon and the sign, as bash does, and
# inserts `a[x=1]` unquoted.
_BASH = r"""
_flow_completion() {
    local line=${COMP_LINE:0:COMP_POINT} words offer word
    read -a words <<<"$line"
    [[ $line == *[^\\][[:space:]] ]] && words+=("")
    local typed=${words[-1]}
    local kept=${typed%"${typed##*[:=]}"}
    [[ $COMP_WORDBREAKS == *[:=]* ]] || kept=
    COMPREPLY=()
    while IFS= read -r offer; do
        word=${offer#*,}
        case $offer in
            dir,*) compopt -o dirnames ;;
            file,*) compopt -o default ;;
            *)
                [[ $word == *[/=] ]] && compopt -o nospace
                printf -v word %q "${word#"$kept"}"
                COMPREPLY+=("$word")
                ;;
        esac
    done < <(COMP_WORDS="$(printf '%q ' "${words[@]}")" COMP_CWORD=$((${#words[@]} - 1)) \
        _FLOW_COMPLETE=bash_complete "$1" | grep .)
}
complete -o nosort -F _flow_completion flow
"""

# click's own script puts a space after `ref=` and `folder/`.
_ZSH = r"""
_flow_completion() {
    local -a answer whole open
    local kind word help
    answer=("${(@f)$(COMP_WORDS="${words[*]}" COMP_CWORD=$((CURRENT - 1)) \
        _FLOW_COMPLETE=zsh_complete "$words[1]")}")
    for kind word help in "${answer[@]}"; do
        case $kind in
            dir) _path_files -/ ;;
            file) _path_files -f ;;
            plain)
                [[ $help == _ ]] && help= word=${word//:/\\:}
                if [[ $word == *[/=] ]]; then open+=("$word${help:+:$help}")
                else whole+=("$word${help:+:$help}"); fi
                ;;
        esac
    done
    _describe -V flow whole -- open -S ''
}
compdef _flow_completion flow
"""


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes flow in a shell.

    \b
    bash  in ~/.bashrc:                   eval "$(flow completion bash)"
    zsh   in ~/.zshrc, after compinit:    eval "$(flow completion zsh)"
    fish  in ~/.config/fish/config.fish:  flow completion fish | source
    """
    fish = FishComplete(context.find_root().command, {}, "flow", "_FLOW_COMPLETE").source()
    print({"bash": _BASH, "zsh": _ZSH, "fish": fish}[shell].strip())


def complete(
    offer: Callable[[click.Context, str], Offers], context: click.Context, start: str
) -> list[CompletionItem]:
    try:
        offers = dict(offer(context, start))
    except (FlowError, OSError):
        return []
    return [
        CompletionItem(word, help=" ".join(text.split()) or None)
        for word, text in offers.items()
        if word.startswith(start) and word.isprintable()
    ]


def workflows(_context: click.Context, start: str) -> Offers:
    folder, name = os.path.split(start)
    if ":" not in start and os.path.isdir(os.path.expanduser(folder or ".")):
        for path in sorted(Path(folder).expanduser().iterdir()):
            is_hidden = path.name.startswith(".") and not name.startswith(".")
            if not is_hidden and (path.suffix in (".yaml", ".yml") or path.is_dir()):
                yield os.path.join(folder, f"{path.name}/" if path.is_dir() else path.name), ""
    if start.startswith("flow:"):
        yield from ((f"flow:{template}", "") for template in library())
    else:
        yield "flow:nightly", ""


def _outline(context: click.Context) -> Outline:
    known = context.params
    # While an option lacks its value, click leaves the arguments unassigned.
    workflow = known.get("workflow") or next(iter(context.args), "")
    assignments = [each for each in known.get("assignments") or () if "=" in each]
    return outline(workflow, from_command_line(assignments, known.get("params_files") or ()))


def steps(context: click.Context, _start: str) -> Offers:
    for step in _outline(context).steps:
        yield step.path[0].name, ""
        yield step.id, step.description


def params(context: click.Context, start: str) -> Offers:
    for name, param in _outline(context).params.items():
        if "=" not in start:
            yield f"{name}=", param.help
        else:
            values = param.choices or ([True, False] if param.type == "bool" else [])
            yield from ((f"{name}={as_text(value)}", "") for value in values)


def _results(context: click.Context) -> Results:
    results = context.params.get("results")
    return results if isinstance(results, Results) else Results(Path(os.getenv("FLOW_RESULTS") or "results"))


def runs(context: click.Context, start: str) -> Offers:
    heads = _results(context).heads()[::-1]
    yield "latest", ""
    yield from ((head.label, "the latest with this label") for head in heads)
    for head in [head for head in heads if head.id.startswith(start)][:_RUNS_OFFERED]:
        yield head.id, f"{head.workflow} {head.status}"


def past_steps(context: click.Context, _start: str) -> Offers:
    run = _results(context).find(context.params.get("run_name") or "latest")
    return ((step.id, step.status) for step in run.steps)
