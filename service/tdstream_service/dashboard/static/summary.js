// A stream's heading: its counts, how far back its values reach, its notices and its problems.

import { status } from "./api.js";
import { $, h, update } from "./dom.js";
import { clock, count, plural, rate, short } from "./format.js";
import { poll } from "./polling.js";
import { on, setStatus, view } from "./view.js";

export function showRate(number) {
  view.rate = number;
  if (view.status) drawCounts();
}

function drawCounts() {
  const { transitions, episodes, states, lag, cuts, rejected } = view.status;
  const item = (label, text, title, warn = false) =>
    h("div", { title }, h("dt", null, label), h("dd", { class: warn && "warn" }, text));
  update(
    $("#counts"),
    item("Rate", rate(view.rate), "Transitions a second"),
    item("Transitions", transitions < 1e7 ? count(transitions) : short(transitions), count(transitions)),
    item("Episodes", short(episodes), `${count(episodes)} have ended`),
    item("States", short(states), `${count(states)} have been visited`),
    item("Lag", short(lag), "Transitions that the slowest worker has yet to read"),
    item("Cuts", short(cuts), "Steps that didn't start where the one before ended", cuts > 0),
    item(
      "Rejects",
      short(rejected),
      "Messages refused; the reasons are at the foot of the page",
      rejected > 0,
    ),
  );
}

function reach({ window, follow }) {
  if (window.changed) {
    const when = `Policy or task changed, noticed ${clock(window.changed)}`;
    return `Values reach back ${plural(window.transitions, "transition")} · ${when}`;
  }
  if (window.start) return `Values reach back ${plural(window.transitions, "transition")}`;
  return `Values cover every transition${follow ? " · no change of policy seen" : ""}`;
}

function draw() {
  const { gamma, notices, problems } = view.status;
  drawCounts();
  update($("#reach"), `γ = ${gamma} · ${reach(view.status)}`);
  update(
    $("#notices"),
    notices.map(({ kind, text }) => h("li", { class: kind }, text)),
  );
  $("#problems").hidden = !problems.length;
  update($("#problems summary"), `Latest problems (${problems.length})`);
  update(
    $("#problems ul"),
    problems
      .toReversed()
      .map(({ time, sender, reason }) => h("li", null, h("small", null, `${clock(time)} ${sender}`), reason)),
  );
}

async function fetchStatus(wanted) {
  const latest = await status(view.stream);
  if (wanted()) setStatus(latest);
  return true;
}

export const refreshStatus = poll(fetchStatus, () => view.stream, { least: 250, rest: 5 });

on("status", draw);
on("stream", () => {
  update($("#title"), view.stream);
  for (const part of ["#reach", "#counts", "#notices"]) update($(part));
  refreshStatus();
});
