// A series' history, drawn by Plotly, which only this view loads.
"use strict";

const MARKERS = ["circle", "square", "diamond", "triangle-up", "star"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
const DAY_MS = 86400e3;

/** Plotly reads tags and entities in text. */
function plotlyText(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Plotly shows a number in the reader's time zone, and text as it is. */
function plotlyTime(time) {
  return new Date(time).toISOString().slice(0, -1);
}

function translucent(colour, opacity) {
  return colour + Math.round(opacity * 255).toString(16).padStart(2, "0");
}

/** Where a line should have had a point: runs that broke, and nights with no run. */
function missingPoints(line, runs) {
  const { points } = line;
  const have = new Set(points.map(({ run }) => run.id));
  const hosts = new Set(points.map(({ run }) => run.host));
  const ofLine = runs.filter((run) => run.scope === line.scope && hosts.has(run.host) && run.order > points[0].run.order);
  const broken = ofLine
    .filter((run) => !have.has(run.id) && !run.partial && ["failed", "cancelled", "interrupted"].includes(run.status))
    .map((run) => ({ time: Date.parse(run.timestamp), run, text: `no result: the run ${run.status === "failed" ? "failed" : `was ${run.status}`}` }));
  const times = ascending([...points, ...broken].map(({ time }) => time));
  const gaps = times.slice(1).map((time, i) => time - times[i]);
  const usual = gaps.length >= 3 ? median(gaps) : 0;
  const skipped = usual < DAY_MS / 2 ? [] : gaps.flatMap((gap, i) => {
    const count = Math.min(60, Math.round(gap / usual));
    return Array.from({ length: Math.max(0, count - 1) }, (_, n) => ({ time: times[i] + (gap * (n + 1)) / count, text: "not measured" }));
  });
  return [...broken, ...skipped];
}

function pointsTrace(points, factor, style) {
  return {
    x: points.map(({ time }) => plotlyTime(time)),
    y: points.map(({ value }) => (value == null ? null : value * factor)),
    customdata: points.map(({ run }) => run?.id),
    ...style,
  };
}

function lineTrace(line, index, factor, gaps) {
  const color = themeColour(`series-${index % 5}`);
  const points = [...line.points, ...gaps].sort((a, b) => a.time - b.time);
  return pointsTrace(points, factor, {
    name: plotlyText(line.title),
    mode: "lines+markers",
    line: { color, width: 1.5, dash: DASHES[index % 5] },
    marker: { color, size: points.length > 120 ? 3.5 : 6, symbol: MARKERS[index % 5] },
    text: points.map(({ value, run }) => plotlyText(run ? `${formatValue(value, line.unit)} · ${formatTime(run.timestamp)}` : "")),
    hoverinfo: "text",
  });
}

/** Two standard deviations of the noise from run to run, around each level. */
function bandTrace(line, factor) {
  const corners = line.levels.flatMap(({ points, level, noise }) => {
    const [first, last] = [points[0].time, points.at(-1).time];
    const outline = [[first, -2], [last, -2], [last, 2], [first, 2], [first, -2]];
    return [...outline.map(([time, sigmas]) => ({ time, value: level + sigmas * noise })), { time: last }];
  });
  const fillcolor = translucent(themeColour("series-0"), 0.13);
  return pointsTrace(corners, factor, { name: "noise", mode: "none", fill: "toself", fillcolor, hoverinfo: "skip" });
}

function markTraces(line, chosen, factor, missing) {
  const marks = (name, points, symbol, size, colour) => points.length > 0 && pointsTrace(points, factor, {
    name, mode: "markers", hoverinfo: "skip", marker: { symbol, size, color: themeColour(colour), line: { width: 1.5, color: themeColour(colour) } },
  });
  const absent = marks("missing", missing.map((point) => ({ ...point, value: 0 })), "x-thin", 7, "warn");
  return [
    marks("worse", line.points.filter((point) => point.worse), line.better === "lower" ? "triangle-up" : "triangle-down", 9, "bad"),
    absent && { ...absent, yaxis: "y2", text: missing.map(({ text }) => text), hoverinfo: "text" },
    chosen && { ...marks("chosen", [chosen], "circle-open", 18, "text"), showlegend: false },
  ];
}

function eventsOf(line) {
  return [
    ...line.changes.map(({ kind, first, before, after }) => ({ time: first.time, text: `${kind === "drift" ? "drift " : ""}${formatChange(after / before)}` })),
    ...line.points.filter((point) => point.accepted).map(({ time }) => ({ time, text: "accepted", below: true })),
    ...line.points.filter((point) => point.newMethod).map(({ time }) => ({ time, text: "new method", below: true })),
  ];
}

/** Plotly would spread a lone point over two milliseconds. */
function loneRange(lines) {
  const [first, last] = extent(lines.flatMap(({ points, missing = [] }) => [...points, ...missing].map(({ time }) => time)));
  return first === last ? [first - 3 * DAY_MS, last + 3 * DAY_MS].map(plotlyTime) : undefined;
}

function chartLayout(lines, unit) {
  const [line] = lines;
  const { missing } = line;
  const [quiet, grid] = [themeColour("quiet"), themeColour("line")];
  const events = eventsOf(line);
  return {
    margin: { l: 8, r: 12, t: 24, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, color: quiet, size: 12 },
    hovermode: "closest",
    hoverlabel: { bgcolor: themeColour("card"), bordercolor: grid, font: { color: themeColour("text") } },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { range: loneRange(lines), type: "date", showgrid: false, linecolor: grid, automargin: true, anchor: missing.length ? "y2" : "y" },
    yaxis: {
      title: { text: plotlyText(dotted([unit, `${line.better} is better`]).join("")), standoff: 8 },
      gridcolor: grid, zeroline: false, fixedrange: true, ticklabelstandoff: 6, automargin: true, domain: [missing.length ? 0.07 : 0, 1],
    },
    yaxis2: { domain: [0, 0.06], visible: false, fixedrange: true },
    shapes: events.map(({ time }) => ({ type: "line", x0: plotlyTime(time), x1: plotlyTime(time), yref: "paper", y0: 0, y1: 1, line: { color: quiet, width: 1, dash: "dot" } })),
    annotations: events.map(({ time, text, below }) => ({
      x: plotlyTime(time), text, yref: "paper", y: 1, yanchor: below ? "top" : "bottom", xanchor: below ? "right" : "center", showarrow: false,
    })),
  };
}

/** The part of a line within a period, so that the vertical axis fits what is seen. */
function within(line, period) {
  const inside = ({ time }) => !period || (time >= period[0] && time <= period[1]);
  const levels = line.levels.map((level) => ({ ...level, points: level.points.filter(inside) }));
  return {
    ...line,
    points: line.points.filter(inside),
    levels: levels.filter(({ points }) => points.length > 1),
    changes: line.changes.filter(({ first }) => inside(first)),
    missing: line.missing?.filter(inside),
  };
}

/**
 * Draws `line` in full and `others` beside it. `choose` gets the line and the run of a point that is clicked,
 * and `zoom` the times that are dragged over.
 */
async function drawHistory(node, { line: whole, others, chosen, runs, period, choose, zoom }) {
  await loadScript("page/plotly.min.js");
  if (!node.isConnected) return;
  const [unit, factor] = readable(whole.points.at(-1).value, whole.unit);
  const lines = [{ ...whole, missing: missingPoints(whole, runs) }, ...others].map((each) => within(each, period));
  const [line] = lines;
  const gaps = line.missing.map(({ time }) => ({ time }));
  const draw = () => Plotly.react(node, [
    ...lines.map((each, i) => lineTrace(each, i, factor * conversion(each.unit, line.unit), i ? [] : gaps)),
    line.levels.length > 0 && bandTrace(line, factor),
    ...markTraces(line, line.points.includes(chosen) && chosen, factor, line.missing),
  ].filter(Boolean), chartLayout(lines, unit), { displayModeBar: false, responsive: true, showTips: false, doubleClick: false });
  await draw();
  node.on("plotly_click", ({ points: [{ curveNumber, customdata }] }) => customdata && choose(lines[curveNumber], customdata));
  node.on("plotly_relayout", (change) => {
    const [from, to] = [0, 1].map((end) => change[`xaxis.range[${end}]`]);
    if (from && to) zoom(...[from, to].map((time) => new Date(`${time.replace(" ", "T")}${time.includes(":") ? "Z" : ""}`).toISOString()));
  });
  addEventListener("themechange", draw);
  addEventListener("viewleft", () => {
    removeEventListener("themechange", draw);
    Plotly.purge(node);
  }, { once: true });
}
