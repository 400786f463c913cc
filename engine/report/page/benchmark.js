// One benchmark: its history, one point of it in detail, and the cause where that point is a regression.
"use strict";

const MOST_LINES = 10;

/** A benchmark's series, each with its points. Points whose run has gone are dropped. */
async function loadLines(name, contents, runsById) {
  const stored = await loadData(`benchmarks/${contents.files[name]}`);
  const lines = stored.lines.map((line) => {
    const all = line.runs.map((position, at) => {
      const run = runsById.get(stored.runs[line.scope][position]);
      return { run, time: Date.parse(run?.timestamp), value: line.medians[at] };
    });
    for (const [mark, positions] of Object.entries(line.marks)) positions.forEach((at) => (all[at][mark] = true));
    const levels = line.levels.map((level) => ({ ...level, first: all[level.start], last: all[level.stop - 1] }));
    const changes = line.changes.map((change) => ({ ...change, first: all[change.start], last: all[change.end], previous: all[change.start - 1] }));
    return {
      ...line,
      points: all.filter(({ run }) => run),
      levels: levels.filter(({ first, last }) => first.run && last.run && first !== last),
      changes: changes.filter(({ first, last }) => first.run && last.run),
    };
  });
  return lines.filter(({ points }) => points.length);
}

/** The line that fits the address best. One that is shared should still open after a host or a label has gone. */
function chooseLine(lines, params, run) {
  const score = (line) => 8 * (line.metric === params.metric) + 4 * (line.scope === run?.scope) +
    2 * (formatSeries(line.series) === (params.series ?? "")) + (line.host === params.host) + line.headline / 2;
  return lines.toSorted((a, b) => score(b) - score(a) || b.points.at(-1).time - a.points.at(-1).time)[0];
}

/** Names each line by whatever tells it from the others. */
function titleLines(lines) {
  const parts = [(line) => line.benchmark, (line) => line.workflow, (line) => line.label, (line) => formatSeries(line.series), (line) => line.host];
  const telling = parts.filter((part) => unique(lines.map(part)).length > 1);
  for (const line of lines) line.title = dotted(telling.map((part) => part(line))).join("") || "median";
}

function lineAddress(line, run, params) {
  return benchmarkAddress(line, run) + (params.with ? `&with=${encodeURIComponent(params.with)}` : "");
}

function changesCard(line, params) {
  const verdict = ({ before, after }) => (after > before === (line.better === "lower") ? "worse" : "better");
  const when = ({ kind, first, last }) => formatTime(first.run.timestamp) + (kind === "drift" ? ` to ${formatTime(last.run.timestamp)}` : "");
  return line.changes.length > 0 && card("Change points", table([
    ["When", "name", (change) => [h("a", { href: lineAddress(line, change.first.run.id, params) }, when(change)), h("span.quiet", ` ${change.kind}`)]],
    ["Before", "number.wide", ({ before, after }) => formatValue(before, line.unit, after)],
    ["After", "number.wide", ({ after }) => formatValue(after, line.unit)],
    ["Change", "number", (change) => changeText(change.after / change.before, verdict(change))],
    ["", "tight", (change) => badge(verdict(change))],
  ], line.changes.toReversed()));
}

async function benchmarkView(params) {
  const [{ runs, byId }, contents] = await Promise.all([loadRuns(), loadData("contents")]);
  const lines = Object.hasOwn(contents.files, params.name) ? await loadLines(params.name, contents, byId) : [];
  if (!lines.length) throw new Unavailable(`The benchmark "${params.name}" has no history in these results.`);
  const line = chooseLine(lines, params, byId.get(params.run));
  const latest = line.points.at(-1);
  const chosen = line.points.find(({ run }) => run.id === params.run) ?? latest;
  const at = line.points.indexOf(chosen);

  const comparable = (other) => other !== line && other.metric === line.metric && conversion(other.unit, line.unit);
  const namesakes = lines.filter(comparable).sort((a, b) => b.points.at(-1).time - a.points.at(-1).time);
  const group = (Object.hasOwn(contents.groups, line.group) ? contents.groups[line.group] : []).filter((name) => name !== line.benchmark);
  const beside = params.with ?? (namesakes.length ? "labels" : "nothing");
  const grouped = beside === "group" ? await Promise.all(group.slice(0, MOST_LINES).map((name) => loadLines(name, contents, byId))) : [];
  const candidates = beside === "labels" ? namesakes : grouped.flat().filter((other) => comparable(other) && other.scope === line.scope && other.host === line.host);
  const others = candidates.slice(0, MOST_LINES - 1);
  titleLines([line, ...others]);

  const metrics = lines.filter((other) => other.scope === line.scope && other.host === line.host && formatSeries(other.series) === formatSeries(line.series));
  const metricTab = (other) => h("a.button", { href: lineAddress(other, chosen.run.id, params), "aria-current": other === line && "true" }, other.metric);
  const besides = [["nothing", "Alone"], namesakes.length && ["labels", "With other labels and hosts"], group.length && ["group", `With group ${line.group}`]].filter(Boolean);
  const stepper = (id, text, point) => h("button", { id, type: "button", disabled: !point, onclick: () => go({ run: point.run.id }) }, text);
  const chart = h("div.chart", { role: "img", "aria-label": `The history of ${line.metric}, ${counted(line.points.length, "run")}` });
  const point = await pointCards({ ...line, names: [line.benchmark, ...line.aliases] }, chosen.run, line.points[at - 1]?.run);
  const choose = (clicked, run) => (location.hash = clicked ? lineAddress(clicked, run, params) : address("run", { id: run }));
  return {
    title: line.benchmark,
    whenShown: () => drawHistory(chart, { line, others, chosen, runs, choose }),
    body: [
      heading(line.benchmark, point.description, line.workflow, line.label !== "default" && line.label, formatSeries(line.series), line.host),
      params.run && chosen.run.id !== params.run && card(null, "Run ", runLink(params.run), " has no result for this benchmark. The latest one is shown."),
      point.verdict,
      card(null,
        h("div.controls", h("nav.tabs", { "aria-label": "Metrics" }, metrics.map(metricTab)),
          besides.length > 1 && chooser("Lines to draw", besides, beside, (value) => go({ with: value })),
          stepper("earlier", "← Earlier", line.points[at - 1]), stepper("later", "Later →", line.points[at + 1])),
        chart,
        candidates.length > others.length && h("p.quiet.small", `Only ${MOST_LINES} lines are drawn.`)),
      point.cards,
      changesCard(line, params),
    ],
  };
}

/** A variant of an A/B, which has a point and no history. */
async function variantView(params) {
  const head = (await loadRuns()).byId.get(params.run) ?? { id: params.run };
  const point = await pointCards({ names: [params.name], metric: params.metric }, head);
  return { title: params.name, body: [heading(params.name, point.description, "a variant in an A/B", head.workflow), point.verdict, point.cards] };
}
