// The stretch of the stream that the charts show.

import { axis, colour, logTicks } from "./charts.js";
import { $ } from "./dom.js";
import { announce } from "./view.js";

const FIRST_STEPS = 100;
const LINEAR_UP_TO = 200;
const LATEST_READINGS = 60;
const GAP = 0.15; // of the chart's width, past which a line would claim too much
const MARGIN = 0.01; // room for the dots at the ends of the lines

let chosen = "whole";

$("#spans").addEventListener("click", ({ target }) => {
  if (!target.value) return;
  chosen = target.value;
  for (const button of $("#spans").children) button.setAttribute("aria-pressed", button === target);
  announce("lines");
});

/** The first position at which a value is other than 0: with rare rewards, that is where the story starts. */
function firstNews(learners) {
  const news = learners.map(({ position, value }) => position[value.findIndex(Boolean)] ?? Infinity);
  return Number.isFinite(Math.min(...news)) ? Math.min(...news) : 1;
}

export function spanOf(history) {
  const { learners } = history;
  const head = Math.max(1, ...learners.map(({ position }) => position.at(-1) ?? 0));
  const news = firstNews(learners);
  let [from, to, log] = [0, Math.max(head, 10), false];
  if (chosen === "first")
    to = Math.min(to, Math.max(FIRST_STEPS, 2 * news, 1.2 * (history.first_ends[0] ?? 0)));
  else if (chosen === "latest")
    from = Math.max(0, ...learners.map(({ position }) => position.at(-LATEST_READINGS) ?? 0));
  else if (head > LINEAR_UP_TO && head > 20 * news) [from, log] = [Math.max(news / 2, 1), true];
  const scaled = log ? Math.log10 : Number;
  const width = scaled(to) - scaled(from);

  const across = (position) => (scaled(position) - scaled(from)) / (width * (1 + MARGIN));

  return {
    name: chosen,
    from,
    to,
    scaled,
    /** How far across the chart a position is, from 0 to 1. */
    across,
    /** A learner's positions and one of its columns, without the rest, which would stretch the other axis. */
    points(learner, column) {
      const { position } = learner;
      const first = Math.max(
        position.findLastIndex((each) => each <= from),
        0,
      );
      const stop = position.findIndex((each) => each >= to) + 1 || position.length;
      const x = position.slice(first, stop);
      const isGap = (place) =>
        x[place] - x[place - 1] > FIRST_STEPS && across(x[place]) - across(x[place - 1]) > GAP;
      return { x, y: learner[column].slice(first, stop), gaps: new Set([...x.keys()].filter(isGap)) };
    },
    axis: () =>
      axis({
        title: log ? "transitions received (log scale)" : "transitions received",
        ...(log ? logTicks(from, to) : { type: "linear", exponentformat: "none", separatethousands: true }),
        // Unlike a range, these leave a person's zoom alone as the stream grows.
        autorangeoptions: { minallowed: scaled(from), maxallowed: scaled(to) + width * MARGIN },
        hoverformat: ",d",
        showgrid: false,
        showline: true,
        spikethickness: -2,
        spikedash: "solid",
        spikecolor: colour("--soft"),
      }),
  };
}
