// The list of runs, and one run: its failures, its steps, and what it left.
"use strict";

const STEPS_AT_ONCE = 30;

function runsTable(runs, batch) {
  return table([
    ["Run", "name", (run) => [runLink(run.id, formatTime(run.timestamp)), h("div.quiet.small", run.id)]],
    ["Status", "tight", (run) => badge(run.status)],
    ["Outcome", "wide", (run) => run.headline],
    runs.some(({ label }) => label !== "default") && ["Label", "name.wide", (run) => run.label],
    ["Took", "number", (run) => run.seconds > 0 && formatDuration(run.seconds)],
  ], runs, batch);
}

async function runsView() {
  const { runs } = await loadRuns();
  return {
    title: "Runs",
    body: [
      heading("Runs", `${counted(runs.length, "run")}, newest first`),
      filtered(runs.toReversed(), {
        title: "All runs",
        textOf: (run) => `${run.id} ${run.timestamp} ${run.headline} ${run.label}`,
        facets: Object.fromEntries(["workflow", "label", "host", "status"].map((name) => [name, (run) => [run[name]]])),
        draw: runsTable,
      }),
    ],
  };
}

function failureCard(failure) {
  return h("section.card",
    h("h2", badge("failed"), ` ${failure.step}`, failure.allowed && h("span.quiet.small", " allowed to fail")),
    failure.error.split("\n").map((line, i) => h(i ? "p.quiet" : "p", message(line))),
    failure.log ? h("pre.log", { tabindex: 0 }, failure.log) : h("p.quiet", "It has no log."),
    failure.log && [h("p.quiet.small", "The whole log:"), copyable(failure.command)]);
}

function stepsCard(steps) {
  return filtered(steps, {
    title: "Steps",
    parameter: "step",
    textOf: (step) => `${step.id} ${withoutMatrix(step.id)}`,
    facets: { status: (step) => [step.status] },
    draw: (rows) => table([
      ["Step", "name", (step) => [step.id, h("div.narrow.quiet.small", message(step.why.join("; ")))]],
      ["Status", "tight", (step) => badge(step.status)],
      ["Why", "name.wide.quiet", (step) => step.why.map((reason) => h("div", message(reason)))],
      ["Took", "number", (step) => step.seconds > 0 && formatDuration(step.seconds)],
    ], rows, Math.min(STEPS_AT_ONCE, rows.filter(({ status }) => status !== "skipped").length || STEPS_AT_ONCE)),
  });
}

function capturesCard(run) {
  const rows = [...groupBy(run.captures.map((capture, n) => ({ ...capture, n })), ({ subject }) => subject)];
  const link = ({ tracer, n }) => h("a", { href: address("capture", { run: run.id, n }) }, tracer);
  return rows.length > 0 && card("Captures", table([
    ["Benchmark", "name", ([subject]) => subject],
    ["Tracers", "", ([, captures]) => dotted(captures.map(link))],
  ], rows, 20));
}

/** The one place where markup comes from data: flow made it from Markdown, with raw HTML and images turned off. */
function summaryCard({ id, summary }) {
  const prose = h("div.prose");
  prose.innerHTML = summary;
  return card(`From step ${id}`, prose);
}

async function runView(params) {
  const { runs, byId } = await loadRuns();
  const id = params.id ?? runs.at(-1)?.id;
  const [run, story] = await Promise.all([loadRunPart(id, "run"), loadRunPart(id, "story")]);
  const head = byId.get(id);
  const tally = [...groupBy(run.steps, (step) => step.status)].map(([status, steps]) => `${steps.length} ${status}`);
  const failures = h("div.stack");
  const more = inBatches(failures, run.failures, failureCard, MOST_FINDINGS);
  const ordered = run.steps.toSorted((a, b) => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status));
  let steps = stepsCard(ordered);
  function findStep(name) {
    remember({ step: name, status: null });
    steps.replaceWith((steps = stepsCard(ordered)));
    steps.querySelector("input").focus();
  }
  const spelt = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return {
    title: `Run ${id}`,
    whenShown: () => failures.querySelectorAll(".log").forEach((log) => (log.scrollTop = log.scrollHeight)),
    body: [
      verdictBanner(head, story, head.measured && runs.filter((other) => other.measured).length > 1 && h("a.button", { href: address("compare", { new: id }) }, "Compare")),
      run.failures.length > 0 && [failures, more && h("div", more)],
      findingsCard({ ...story, failures: [] }, id),
      variantsCard(story, id),
      run.steps.filter((step) => step.summary).map(summaryCard),
      run.steps.some(({ status }) => status !== "skipped") && [
        card(["Graph ", h("span.quiet.small", dotted(tally))], stepGraph(run.graph, findStep)),
        card("Timeline", timeline(run)),
      ],
      run.steps.length > 0 && steps,
      capturesCard(run),
      card("About this run",
        facts([["Id", run.id], ["Workflow", run.source], ["Machine", run.hostname], ["flow", run.flow_version], ["Steps asked for", run.targets.join(", ")]]),
        folded("Params", Object.entries(run.params).map(([name, value]) => [name, spelt(value)]))),
    ],
  };
}
