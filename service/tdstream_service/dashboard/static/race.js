// Online against offline: one state's value over time, the ends of episodes, and what Monte Carlo still holds.

import { axis, colour, line, note, plot } from "./charts.js";
import { $, update } from "./dom.js";
import { isShown } from "./legend.js";
import { view } from "./view.js";

const CROWDED = 0.004; // of the chart's width, between episode ends

// The chart is made of layers, each with any of Plotly's `traces`, `shapes` and `annotations`.

const dots = (x, y, marker) => ({
  type: "scatter",
  mode: "markers",
  x,
  y,
  marker,
  cliponaxis: false,
  hoverinfo: "skip",
});
const upright = (x, style) => ({
  type: "line",
  layer: "below",
  x0: x,
  x1: x,
  yref: "paper",
  y0: 0,
  y1: 1,
  line: style,
});

/** A caption at `across`, on whichever side has the room. */
function caption(text, across, color, place) {
  const xanchor = across > 0.7 ? "right" : "left";
  return note(text, { x: across, xanchor, yanchor: "bottom", font: { color, size: 11.5 }, ...place });
}

function emptiness({ state, seen, pending }) {
  if (state === null) return "No steps yet.";
  if (!seen) return "The stream has not met this state.";
  return pending ? "Reading the journal…" : "No value for this state in this span.";
}

function estimates(history, span) {
  const shown = history.learners.filter(isShown);
  // The first of TD and of Monte Carlo are bold, and the rest stand back.
  const leads = (learner) =>
    learner.family !== "batch" && learner === shown.find(({ family }) => family === learner.family);
  const traces = shown
    .toSorted((a, b) => leads(a) - leads(b))
    .flatMap((learner) => {
      const [points, color] = [span.points(learner, "value"), colour(learner.colour)];
      const style = {
        color,
        width: leads(learner) ? 2.4 : 1.1,
        shape: learner.family === "episodic" ? "hv" : "linear",
      };
      const tip =
        points.x.at(-1) <= span.to ? [dots(points.x.slice(-1), points.y.slice(-1), { color, size: 7 })] : [];
      return [...line(learner.name, points, style, { opacity: leads(learner) ? 1 : 0.8 }), ...tip];
    });
  const empty = !traces.some(({ y }) => y.some(Number.isFinite));
  return { traces, annotations: empty ? [note(emptiness(history), { y: 0.6 })] : [] };
}

function exactValue({ exact }, span) {
  const stretches = exact.filter(({ value, since }) => value !== null && since < span.to);
  if (!stretches.length) return {};
  const x = [...stretches.map(({ since }) => Math.max(since, span.from)), span.to];
  const y = [...stretches.map(({ value }) => value), stretches.at(-1).value];
  const style = { color: colour("--ink"), width: 1, dash: "5px,4px", shape: "hv" };
  return {
    traces: [{ type: "scatter", mode: "lines", name: "exact", x, y, line: style, hoverinfo: "skip" }],
  };
}

function heldSteps(offline, span, warm) {
  if (!offline) return {};
  const area = { yaxis: "y2", fill: "tozeroy", fillcolor: `${warm}26`, hovertemplate: "%{y:,d}" };
  return {
    traces: line("steps held", span.points(offline, "held"), { color: warm, width: 1 }, area),
    annotations: [caption("steps that Monte Carlo holds", 0, warm, { y: 0.145, bgcolor: colour("--card") })],
  };
}

/** The first ends and the latest, each for as long as they can be told apart. */
function episodeEnds({ first_ends, last_ends }, span, warm) {
  const apart = (run) => {
    const inside = run.filter((end) => end >= span.from && end <= span.to);
    const gap = (end, place) => Math.abs(span.across(inside[place + 4] ?? Infinity) - span.across(end)) / 4;
    const crowd = inside.findIndex((end, place) => gap(end, place) < CROWDED);
    return crowd < 0 ? inside : inside.slice(0, crowd);
  };
  const ends = [...new Set([...apart(first_ends), ...apart(last_ends.toReversed())])].sort((a, b) => a - b);
  if (!ends.length) return {};
  const flags = dots(
    ends,
    ends.map(() => 1),
    { symbol: "triangle-down", size: 7, color: warm },
  );
  const more =
    ends.length < view.status.episodes && span.name === "whole" ? " (later ends are too close to mark)" : "";
  const roomy = $("#race-chart").offsetWidth > 600 && span.across(ends[0]) < 0.5;
  return {
    traces: [{ ...flags, name: "episode ends", yaxis: "y3" }],
    shapes: ends.map((end) => upright(end, { color: `${warm}40`, width: 1 })),
    annotations: [
      caption(`an episode ends${roomy ? more : ""}`, span.across(ends[0]), warm, {
        xref: "x",
        x: span.scaled(ends[0]),
        y: 1,
        yshift: 4,
      }),
    ],
  };
}

/** After a change of policy or task, the stretch that the values now describe. */
function reach(span) {
  const { start, changed } = view.status.window;
  if (!changed || start >= span.to) return {};
  const [x0, soft] = [Math.max(start, span.from), colour("--soft")];
  const shade = { ...upright(x0, { width: 0 }), type: "rect", x1: span.to, fillcolor: `${soft}1f` };
  return { shapes: [shade], annotations: [caption("since the change", 1, soft, { y: 0.145, xshift: -8 })] };
}

/** Batch TD's first solves swing wildly, and would flatten the lines that the chart is about. */
function clipping({ learners, exact }, span) {
  const shown = learners.filter(isShown);
  const counted = (learner) => span.points(learner, "value").y.slice(learner.family === "batch" ? -1 : 0);
  const values = [...exact.map(({ value }) => value), ...shown.flatMap(counted)].filter(Number.isFinite);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const others = shown.some(({ family }) => family !== "batch");
  return others && high > low ? { clipmin: low - (high - low) / 8, clipmax: high + (high - low) / 8 } : {};
}

export function drawRace(history, span) {
  update($("#picked"), history.state ?? "…");
  const offline = history.learners.find(({ family }) => family === "episodic");
  const warm = colour(offline?.colour ?? "--episodic-0");
  const layers = [
    exactValue(history, span),
    estimates(history, span),
    heldSteps(offline, span, warm),
    episodeEnds(history, span, warm),
    reach(span),
  ];
  const all = (part) => layers.flatMap((layer) => layer[part] ?? []);
  return plot($("#race-chart"), all("traces"), {
    shapes: all("shapes"),
    annotations: all("annotations"),
    margin: { l: 44, r: 8, t: 24, b: 40 },
    uirevision: JSON.stringify([view.stream, history.state, span.name]),
    hoversubplots: "axis",
    xaxis: { ...span.axis(), anchor: offline ? "y2" : "y" },
    yaxis: axis({
      title: "estimated value V(s)",
      domain: [offline ? 0.23 : 0, 0.97],
      exponentformat: "power",
      minexponent: 5,
      autorangeoptions: clipping(history, span),
    }),
    yaxis2: axis({ domain: [0, 0.14], rangemode: "tozero", showgrid: false, nticks: 3, fixedrange: true }),
    yaxis3: { domain: [0.98, 1], range: [0, 1], visible: false, fixedrange: true },
  });
}
