// Standard errors for the states on show. Batch TD's take a sparse solve each, so they have a pace of their own.

import { ask } from "./api.js";
import { isBusy, poll } from "./polling.js";
import { on, progress, view } from "./view.js";

const Z = 1.96;
const REQUEST_MS = 300;
const FEW_STATES = 2000;
const MANY_STATES = 50_000; // a solve for more takes too long to be run beside a busy intake

const known = new Map(); // state → { at, estimates }
let states = [];
let perRequest = null; // until a request has been timed
let timedFor = null; // the learners that it was timed for
let redraw = () => {};

/** Half the width of a 95% interval, or null. */
export function margin(state, learner) {
  const stderr = known.get(state)?.estimates.get(learner)?.stderr;
  return Number.isFinite(stderr) ? Z * stderr : null;
}

export function wantIntervals(shown, then) {
  [states, redraw] = [shown, then];
  for (const state of known.keys()) if (!shown.includes(state)) known.delete(state);
}

function affordable() {
  const solvable = !isBusy() || view.status.states <= MANY_STATES;
  return view.learners.filter(({ family }) => solvable || family !== "batch").map(({ name }) => name);
}

/** Changes when the errors may have. */
const stamp = () => progress() && `${progress()} ${affordable()}`;

async function fetchErrors(wanted) {
  const [at, began] = [stamp(), performance.now()];
  const age = (state) => known.get(state)?.began ?? 0;
  const stale = states.filter((state) => known.get(state)?.at !== at);
  stale.sort((a, b) => age(a) - age(b) || (b === view.state) - (a === view.state));
  const learners = affordable();
  if (timedFor !== `${learners}`) [perRequest, timedFor] = [null, `${learners}`];
  const asked = stale.slice(0, perRequest ?? (view.status.states <= FEW_STATES ? Infinity : 1));
  if (!asked.length || !learners.length) return false;
  const reply = await ask(view.stream, "values", { states: asked, learners, stderr: true });
  if (!wanted()) return;
  perRequest = Math.max(Math.floor((REQUEST_MS * asked.length) / (performance.now() - began)), 1);
  for (const row of reply.values)
    known.set(row.state, { at, began, estimates: new Map(Object.entries(row.estimates)) });
  redraw();
  return stale.length > asked.length;
}

const version = () => stamp() && JSON.stringify([stamp(), states]);
const refresh = poll(fetchErrors, version, { least: 1000, rest: 20 });

let windowStart = 0;

function forget() {
  known.clear();
  [states, perRequest] = [[], null];
  refresh();
}

on("stream", forget);
on("settings", forget);
on("status", () => {
  // After a change of policy fewer steps stand behind each value, and the old intervals would be too narrow.
  if (windowStart !== view.status.window.start) forget();
  windowStart = view.status.window.start;
});
