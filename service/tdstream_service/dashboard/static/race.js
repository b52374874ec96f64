// Online against offline: one state's value over time, the ends of episodes, and what Monte Carlo still holds.

import { axis, colour, line, note, plot } from "./charts.js";
import { $, h, onClick, update } from "./dom.js";
import { formatFor, short } from "./format.js";
import { coloured, view } from "./view.js";

const FAMILIES = [
  ["online", "Online: TD", "Learns at every step, from its own guess of what follows."],
  ["episodic", "Offline: Monte Carlo", "Waits for an episode to end, then learns what really followed."],
  ["batch", "Batch", "Solves for the best fit to all steps so far."],
];
const CROWDED = 0.006; // of the chart's width, between two episode ends
const WIDTHS = { online: 2, episodic: 2.5, batch: 1.25 };

export const muted = new Set(); // learners whose lines are switched off
let redraw = () => {};

onClick($("#legend"), "learner", (name) => {
  if (!muted.delete(name)) muted.add(name);
  redraw();
});

function drawLegend({ learners, exact }) {
  const format = formatFor([exact?.value, ...learners.map(({ value }) => value.at(-1))]);
  const entry = (learner) =>
    h(
      "button",
      { class: "plain entry", style: coloured(learner), title: `${learner.title}: click to show or hide`, "data-learner": learner.name, "aria-pressed": `${!muted.has(learner.name)}` },
      h("span", null, learner.name),
      h("b", null, format(learner.value.at(-1))),
    );
  const holding = (steps) =>
    h("div", { class: "held" }, h("b", null, short(steps)), h("small", null, `${steps === 1 ? "step" : "steps"} held, not yet learned from`));
  const groups = FAMILIES.map(([family, title, text]) => {
    const members = learners.filter((learner) => learner.family === family);
    return (
      members.length > 0 &&
      h(
        "section",
        { style: coloured(members[0]) },
        h("h3", null, title),
        h("p", null, text),
        members.map(entry),
        family === "episodic" && holding(members[0].held.at(-1) ?? 0),
      )
    );
  });
  const truth = Number.isFinite(exact?.value) && h("div", { class: "entry exact" }, h("span", null, "exact value"), h("b", null, format(exact.value)));
  update($("#legend"), groups, truth);
}

/** The first ends and the latest, each for as long as they can be told apart. */
function markedEnds({ first_ends, last_ends }, span) {
  const run = (ends) => {
    const inside = ends.filter((end) => end >= span.from && end <= span.to);
    const gap = (place) => Math.abs(span.across(inside[place + 4] ?? Infinity) - span.across(inside[place])) / 4;
    const crowd = inside.findIndex((_, place) => gap(place) < CROWDED);
    return crowd < 0 ? inside : inside.slice(0, crowd);
  };
  return [...new Set([...run(first_ends), ...run(last_ends.toReversed())])].sort((a, b) => a - b);
}

function emptiness({ state, seen, pending }) {
  if (state === null) return "No steps yet.";
  if (!seen) return "The stream has not met this state.";
  return pending ? "Reading the journal…" : "No learner has a value for this state in this span.";
}

export function drawRace(history, span, again) {
  redraw = again;
  update($("#picked"), history.state ?? "…");
  drawLegend(history);
  const shown = history.learners.filter(({ name }) => !muted.has(name));
  const behindFirst = (a, b) => WIDTHS[a.family] - WIDTHS[b.family];
  const traces = shown.toSorted(behindFirst).map((learner) =>
    line(learner.name, ...span.points(learner, "value"), {
      color: colour(learner.colour),
      width: WIDTHS[learner.family],
      shape: learner.family === "episodic" ? "hv" : "linear",
    }),
  );
  const annotations = traces.some(({ y }) => y.some(Number.isFinite)) ? [] : [note(emptiness(history), { y: 0.6 })];
  const { exact } = history;
  if (Number.isFinite(exact?.value) && exact.since < span.to) {
    const x = [Math.max(exact.since, span.from), span.to];
    traces.unshift({ ...line("exact", x, [exact.value, exact.value], { color: colour("--ink"), width: 1, dash: "5px,4px" }), hoverinfo: "skip", hovertemplate: null });
  }

  const offline = history.learners.find(({ family }) => family === "episodic");
  const warm = colour(offline?.colour ?? "--episodic-0");
  const label = (text, place) => annotations.push(note(text, { xanchor: "left", yanchor: "bottom", font: { color: warm, size: 11.5 }, ...place }));
  if (offline) {
    const held = line("steps held", ...span.points(offline, "held"), { color: warm, width: 1 });
    traces.push({ ...held, yaxis: "y2", fill: "tozeroy", fillcolor: `${warm}26`, hovertemplate: "%{y:,d}" });
    label("steps that Monte Carlo holds", { x: 0, y: 0.15, bgcolor: colour("--card") });
  }
  const ends = markedEnds(history, span);
  const shapes = ends.map((end) => ({ type: "line", layer: "below", x0: end, x1: end, yref: "paper", y0: 0, y1: 1, line: { color: `${warm}55`, width: 1 } }));
  if (ends.length) {
    traces.push({ type: "scatter", mode: "markers", name: "episode ends", x: ends, y: ends.map(() => 1), yaxis: "y3", cliponaxis: false, hoverinfo: "skip", marker: { symbol: "triangle-down", size: 7, color: warm } });
    const x = span.across(ends[0]) / 1.01;
    label("an episode ends", { x, y: 1, yshift: 4, xshift: x > 0.7 ? 6 : -6, xanchor: x > 0.7 ? "right" : "left" });
  }
  return plot($("#race-chart"), traces, {
    margin: { l: 44, r: 8, t: 24, b: 40 },
    uirevision: JSON.stringify([view.stream, history.state, span.name]),
    hoversubplots: "axis",
    xaxis: { ...span.axis(), anchor: offline ? "y2" : "y" },
    yaxis: axis({ title: "estimated value V(s)", domain: [offline ? 0.23 : 0, 0.97], exponentformat: "power" }),
    yaxis2: axis({ domain: [0, 0.14], rangemode: "tozero", showgrid: false, nticks: 3, fixedrange: true }),
    yaxis3: { domain: [0.98, 1], range: [0, 1], visible: false, fixedrange: true },
    annotations,
    shapes,
  });
}
