"""A value in a script arrives exactly, or is refused. bash is the judge."""

import subprocess

from hypothesis import given
from hypothesis import strategies as st

from engine.errors import FlowError
from engine.spec.quoting import contexts, quote

# Each prints its value, with @ for the expression.
ALWAYS_SAFE = [
    "printf %s @",
    'printf %s "@"',
    "printf %s '@'",
    "printf %s $'@'",
    'v=@; printf %s "$v"',
    "e=; printf %s $e@",
    'e=; printf %s "$e@"',
    'v="$(printf %s. @)"; printf %s "${v%.}"',
    'v="$(printf %s. "@")"; printf %s "${v%.}"',
    "# it's a comment @\nprintf %s @",
    ': \\"; printf %s @',
    ": <<END\nit's\nEND\nprintf %s @",
    'v="$(case a in a) printf %s. @;; esac)"; printf %s "${v%.}"',
    "[[ @ == @ ]] && printf %s @",
    'a=(@); printf %s "${a[0]}"',
    "printf %s @>&1",
    'v="$(: in case it is in there)@"; printf %s "$v"',
    'v=a\\ #@; printf %s "${v#a #}"',
]
SAFE_OR_REFUSED = [
    'v=`printf %s. @`; printf %s "${v%.}"',
    'printf %s "${unset:-@}"',
    "head -c -1 <<END\n@\nEND",
    "head -c -1 <<'END'\n@\nEND",
]
PIECES = [*"'\"`$\\;&|<>(){}[]*?!#~= \n\té", "$(echo x)", "${x}", "END", "done", "-n", "2", "a", "{a,b}"]
values = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def filled(script, value):
    literals = tuple(script.split("@"))
    holes = [quote(value, context) for context in contexts(literals)]
    return "".join(literal + hole for literal, hole in zip(literals, [*holes, ""], strict=True))


def printed(scripts):
    joined = "".join(f"{script}\nprintf '\\0'\n" for script in scripts)
    done = subprocess.run(["bash", "-euc", joined], capture_output=True, check=True, stdin=subprocess.DEVNULL)
    return done.stdout.decode().split("\0")[:-1]


@given(values)
def test_a_value_arrives_exactly_wherever_it_stands(value):
    scripts = [filled(script, value) for script in ALWAYS_SAFE]
    for script in SAFE_OR_REFUSED:
        try:
            scripts.append(filled(script, value))
        except FlowError as refusal:
            assert "env:" in refusal.hint
    assert printed(scripts) == [value] * len(scripts)


def test_arithmetic_takes_numbers_and_refuses_code():
    assert printed([filled("printf %s $((@ + 1))", 41)]) == ["42"]
    for script in (
        "echo $((@))",
        "((x = @))",
        "[[ @ -eq 1 ]]",
        "a[@]=1",
        "echo $[@]",
        "[[ 1 -eq \\\n @ ]]",
        "let n=@",
        "declare -r -i n='@'",
    ):
        try:
            filled(script, "a[$(id)]")
        except FlowError:
            continue
        raise AssertionError(script)


def test_a_list_after_an_equals_sign_is_one_word():
    scripts = ['FLAGS=@; printf %s "$FLAGS"', 'A="x y"@ printenv A', "a=(@); printf %s ${#a[*]}"]
    assert printed([filled(script, ["-g", "false"]) for script in scripts]) == [
        "-g false",
        "x y-g false\n",
        "2",
    ]
