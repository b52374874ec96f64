// Fetches the picked state's history, for the two charts that are drawn from it.

import { call } from "./api.js";
import { clear, onThemeChange } from "./charts.js";
import { $, update } from "./dom.js";
import { drawErrors } from "./errors.js";
import { drawLegend } from "./legend.js";
import { poll } from "./polling.js";
import { drawRace } from "./race.js";
import { spanOf } from "./spans.js";
import { on, pick, progress, view } from "./view.js";

let latest = null;

async function draw() {
  if (!latest) return;
  const columns = new Map(latest.learners.map((each) => [each.name, each]));
  const learners = view.learners
    .filter(({ name }) => columns.has(name))
    .map((learner) => ({ ...learner, ...columns.get(learner.name) }));
  const history = { ...latest, learners };
  const span = spanOf(history);
  drawLegend(history);
  await Promise.all([drawRace(history, span), drawErrors(history, span)]);
}

async function fetchHistory(wanted) {
  const query = new URLSearchParams(view.state === null ? {} : { state: view.state });
  const reply = await call(`dashboard/streams/${view.stream}/history?${query}`);
  if (!wanted()) return;
  latest = reply;
  if (reply.state !== view.state) return pick(reply.state);
  await draw();
  return reply.pending;
}

const refresh = poll(fetchHistory, progress, { least: 200, rest: 3 });

function forget() {
  latest = null;
  for (const chart of ["#race-chart", "#error-chart"]) clear($(chart));
  update($("#legend"));
  refresh();
}

on("stream", forget);
on("settings", forget);
on("state", refresh);
on("lines", draw);
onThemeChange(draw);
