"""What goes wrong in an `exports` snippet is not lost, and a vendor's sloppy script still passes."""

import json

MISSING, UNKNOWN = "cannot read the file of", "run an unknown command"
FAILING = {
    "source /missing/vars.sh": MISSING,
    ". /missing/vars.sh --force >/dev/null 2>&1; export A=1": MISSING,
    "true && source /": MISSING,
    "for f in VENDOR /missing/vars.sh; do source $f; done; true": MISSING,
    "load() { source /missing/vars.sh; true; }; load": MISSING,
    "modul load gcc\nexport A=1": UNKNOWN,
    "/missing/bin/setup; true": UNKNOWN,
    'eval "$(kondah shell.bash hook)"': UNKNOWN,
    "export V=$(gcc-99 -dumpversion | cut -d. -f1)": UNKNOWN,
    "source <(kondah hook)": UNKNOWN,
    "source VENDOR; sloppy; modul load gcc; true": UNKNOWN,
    "source VENDOR; sloppy; source /missing/vars.sh; true": MISSING,
    "source TRAPS; modul load gcc; true": UNKNOWN,
    "source $UNSET; true": MISSING,
    'X="a b" source /missing/vars.sh; true': MISSING,
    "cd /tmp && export V=$(nope | head -1)": UNKNOWN,
    "if true; then export V=$(nope | head -1); fi": UNKNOWN,
    "export A=1\nif then": "have a syntax error",
    "exit 3": "ended the shell",
}
PASSING = [
    "source /missing/vars.sh || true",
    "if source /missing/vars.sh; then :; fi",
    "modul load gcc && export A=1; true",
    "if modul | grep -q gcc; then :; fi",
    "export V=$(gcc-99 -dumpversion || echo 12)",
    "source VENDOR; sloppy; true",
    "has_gpu() { nope -L | grep -q GPU; }\nif has_gpu; then :; fi",
    "nope -L | grep -q GPU \\\n  && export G=1\ntrue",
    "if true &&\n  nope | grep -q x; then :; fi",
    "source TRAPS",
    "false; sh -c 'exit 3'; true",
    'mkdir made && cd "$_" && [[ $PWD == */made ]]',
]
WARNING = {"source VENDOR": 127, "source ENDS_BADLY": 1, "[ -d /missing ] && export A=1": 1}


def test_a_snippets_own_lines_fail_the_step_and_its_status_warns(project):
    vendor = project.write("vendor.sh", "source /missing\nsloppy() { nothing; }\nexport VENDOR=1\nnothing\n")
    ends_badly = project.write("bad.sh", "return 1\n")
    traps = project.write("traps.sh", "trap 'exit 1' ERR\nhas() { false; true; }\nhas\ntrap - ERR\n")
    snippets = [*FAILING, *PASSING, *WARNING]
    steps = {}
    for number, snippet in enumerate(snippets):
        exports = snippet.replace("VENDOR", str(vendor)).replace("ENDS_BADLY", str(ends_badly))
        steps[f"env{number}"] = {"exports": exports.replace("TRAPS", str(traps))}
        steps[f"use{number}"] = {"activate": [f"env{number}"], "run": "! env | grep flow_e"}
    steps["again"] = {"activate": [f"env{len(snippets) - 1}"], "run": "true"}
    project.write("flow.yaml", json.dumps({"steps": steps}))

    result = project.run(status=1)

    for number, snippet in enumerate(snippets):
        step = result.step(f"use{number}")
        warnings = [text for text in result.json["warnings"] if f"of env{number} " in text]
        assert step.status == ("failed" if snippet in FAILING else "ran"), snippet
        if snippet in FAILING:
            assert step.error.startswith(f"the `exports` of env{number} {FAILING[snippet]}"), snippet
        elif snippet in WARNING:
            assert len(warnings) == 1
            assert f"ended with status {WARNING[snippet]}" in warnings[0]
        else:
            assert not warnings, snippet


def test_a_step_runs_once_the_missing_file_is_there(project):
    project.workflow(f"""
        steps:
          sdk: {{exports: source {project.root}/vars.sh}}
          build: {{activate: [sdk], run: "echo $OPT > ${{{{ out }}}}/f"}}
    """)
    project.run(status=1)
    project.write("vars.sh", "declare -x OPT=O3\n")
    assert project.run().read("build", "f") == "O3\n"
