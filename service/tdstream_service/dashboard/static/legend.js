// Beside the race: what each kind of learner does, its value now, and the steps that Monte Carlo holds.

import { $, h, onClick, update } from "./dom.js";
import { formatFor, short } from "./format.js";
import { announce, coloured } from "./view.js";

const FAMILIES = [
  ["online", "Online: TD", "Learns at every step, from its own guess of what follows."],
  ["episodic", "Offline: Monte Carlo", "Waits for an episode to end, then learns what really followed."],
  ["batch", "Batch", "Solves for the best fit to all steps so far."],
];

const muted = new Set();
export const isShown = ({ name }) => !muted.has(name);

onClick($("#legend"), "learner", (name) => {
  if (!muted.delete(name)) muted.add(name);
  announce("lines");
});

function entry(learner, format) {
  const attributes = {
    class: "plain entry",
    style: coloured(learner),
    title: `${learner.title}: click to show or hide`,
    "data-learner": learner.name,
    "aria-pressed": `${isShown(learner)}`,
  };
  return h("button", attributes, h("span", null, learner.name), h("b", null, format(learner.value.at(-1))));
}

function holding(steps) {
  const text = `${steps === 1 ? "step" : "steps"} held, not yet learned from`;
  return h("div", { class: "held" }, h("b", null, short(steps)), h("small", null, text));
}

export function drawLegend({ learners, exact }) {
  const truth = exact.at(-1)?.value ?? null;
  const format = formatFor([truth, ...learners.map(({ value }) => value.at(-1))]);
  const groups = FAMILIES.map(([family, title, text]) => {
    const members = learners.filter((learner) => learner.family === family);
    if (!members.length) return null;
    return h(
      "section",
      { style: coloured(members[0]) },
      h("h3", null, title),
      h("p", null, text),
      members.map((learner) => entry(learner, format)),
      family === "episodic" && holding(members[0].held.at(-1) ?? 0),
    );
  });
  const exactEntry = h(
    "div",
    { class: "entry exact" },
    h("span", null, "exact value"),
    h("b", null, format(truth)),
  );
  update($("#legend"), groups, truth !== null && exactEntry);
}
