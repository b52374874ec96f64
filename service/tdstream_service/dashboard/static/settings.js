// The learners and how far each has come, and the forms that add one or change γ.

import { call, status } from "./api.js";
import { $, h, onClick, update } from "./dom.js";
import { count } from "./format.js";
import { refreshStatus } from "./summary.js";
import { coloured, on, view } from "./view.js";

const FIELDS = {
  td0: ["alpha"],
  nstep: ["n", "alpha"],
  td_lambda: ["lambda", "alpha"],
  mc: ["alpha"],
  lambda_return: ["lambda", "alpha"],
  batch_td: [],
};
const SYMBOLS = { n: "n", lambda: "λ", alpha: "α", gamma: "γ", since: "since" };
const USUAL_SECONDS = 3; // a live stream's learners are always a little behind

const inputs = $("#add").elements;
const refusal = $("#settings .refusal");

function card(learner) {
  const { name, title, settings, behind } = learner;
  const { transitions, primary } = view.status;
  const chosen = Object.entries(SYMBOLS).filter(([field]) => (settings[field] ?? null) !== null);
  const done = 1 - behind / Math.max(transitions, 1);
  const late = behind > USUAL_SECONDS * view.rate;
  const state = late ? `catching up, ${Math.floor(100 * done)}%` : view.rate ? "keeping up" : "up to date";
  const ending =
    name === primary
      ? h("small", { title: "It answers when no learner is named" }, "primary")
      : h("button", { class: "plain", "data-remove": name, "aria-label": `Remove ${name}` }, "Remove");
  return h(
    "li",
    { style: coloured(learner) },
    h("div", null, h("span", { class: "dot" }), h("b", null, name), ending),
    h("small", null, [title, ...chosen.map(([field, symbol]) => `${symbol} ${settings[field]}`)].join(" · ")),
    h(
      "div",
      null,
      h("progress", { value: done, "aria-label": `How far ${name} has come` }),
      h("small", { title: `${count(behind)} transitions behind` }, state),
    ),
  );
}

/** `changeFrom` gets the settings as they are now, so that another person's change is not undone. */
async function configure(changeFrom) {
  const { stream } = view;
  update(refusal);
  try {
    await call(`v1/streams/${stream}`, "PUT", changeFrom(await status(stream)));
    await refreshStatus();
  } catch (error) {
    update(refusal, error.message);
  }
}

function freeName() {
  let name = inputs.kind.value;
  for (let number = 2; view.learners.some((each) => each.name === name); number++)
    name = `${inputs.kind.value}_${number}`;
  return name;
}

function fitForm() {
  for (const field of ["n", "lambda", "alpha"]) {
    inputs[field].disabled = inputs[field].parentElement.hidden = !FIELDS[inputs.kind.value].includes(field);
  }
  inputs.learner.placeholder = freeName();
}

function addLearner({ learners }) {
  const [kind, name] = [inputs.kind.value, inputs.learner.value.trim() || freeName()];
  if (Object.hasOwn(learners, name))
    throw new Error(`There is already a learner named ${name}; choose another name.`);
  const read = (text) => (Number.isFinite(Number(text)) ? Number(text) : text.trim());
  const settings = Object.fromEntries(FIELDS[kind].map((field) => [field, read(inputs[field].value)]));
  return { learners: { ...learners, [name]: { kind, ...settings } } };
}

function onSubmit(form, changeFrom) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    configure(changeFrom);
  });
}

onSubmit($("#add"), addLearner);
onSubmit($("#discount"), () => ({ gamma: $("#discount input").valueAsNumber }));
onClick($("#learners"), "remove", (name) =>
  configure(({ learners }) => ({
    learners: Object.fromEntries(Object.entries(learners).filter(([each]) => each !== name)),
  })),
);
inputs.kind.addEventListener("change", fitForm);

on("status", () => update($("#learners"), view.learners.map(card)));
on("stream", () => [refusal, $("#learners")].forEach((part) => update(part)));
on("settings", () => {
  $("#discount input").value = view.status.gamma;
  inputs.learner.value = "";
  fitForm();
});
