// The list of streams, and which of the page's faces is shown.

import { call, hasToken, keepToken } from "./api.js";
import { $, h, update } from "./dom.js";
import { plural, rate, short } from "./format.js";
import { poll, setLoad } from "./polling.js";
import { address, addressed, on, openStream, pick, view } from "./view.js";
import { showRate } from "./summary.js";
import "./history.js";
import "./heatmap.js";
import "./table.js";
import "./settings.js";

let streams = [];
let locked = false;

function show(face) {
  for (const each of ["sign-in", "welcome", "broken", "stream"]) $(`#${each}`).hidden = each !== face;
}

function connection(state) {
  document.body.dataset.connection = state;
  update($("#connection"), state);
}

function entry(listed) {
  const each = listed.stream === view.stream ? { ...listed, ...view.status } : listed;
  const trouble = (label, number) => h("span", { class: number > 0 && "warn" }, `${label} ${short(number)}`);
  const pace = each.error
    ? h("small", { class: "warn" }, "failed")
    : h("small", { class: each.rate > 0 && "flowing" }, each.rate > 0 ? rate(each.rate) : "idle");
  return h(
    "a",
    { href: address(each.stream), title: each.stream, "aria-current": each.stream === view.stream && "page" },
    h("div", null, h("b", null, each.stream), pace),
    "transitions" in each && [
      h(
        "small",
        null,
        `${plural(each.transitions, "step", short)} · ${plural(each.episodes, "episode", short)}`,
      ),
      h(
        "small",
        null,
        `lag ${short(each.lag)} · `,
        trouble("cuts", each.cuts),
        " · ",
        trouble("rejects", each.rejected),
      ),
    ],
  );
}

const drawList = () => update($("#streams"), streams.map(entry));

function route() {
  const named = (name) => streams.find((each) => each.stream === name);
  const asked = named(addressed("stream"));
  const chosen = asked ?? named(view.stream) ?? streams[0];
  const running = chosen && "transitions" in chosen ? chosen.stream : null;
  const state = asked ? addressed("state") : null;
  const switched = running !== view.stream;
  if (switched) openStream(running, state);
  else if (state !== null && state !== view.state) pick(state);
  show(running ? "stream" : chosen ? "broken" : "welcome");
  if (running) showRate(chosen.rate);
  else if (chosen) {
    update($("#broken h1"), `${chosen.stream} is not being served`);
    update($("#broken p"), chosen.error);
  }
  document.title = chosen ? `${chosen.stream} · tdstream` : "tdstream";
  drawList();
  if (switched) $("#streams [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  const token = hasToken() ? ` -H "Authorization: Bearer $TDSTREAM_TOKEN"` : "";
  const step = `{"state": "A", "reward": 1, "next_state": "B"}`;
  update(
    $("#welcome pre"),
    `curl ${new URL("v1/streams/first/transitions", location)}${token} \\\n  -d '${step}'`,
  );
}

async function listStreams() {
  try {
    streams = await call("dashboard/streams");
  } catch (error) {
    locked = error.status === 401;
    connection(locked ? "locked" : "reconnecting");
    if (locked) askForToken();
    throw error;
  }
  // The service may have restarted with other data, so all is asked for again.
  if (document.body.dataset.connection !== "live") openStream(view.stream, view.state);
  connection("live");
  setLoad(streams.reduce((sum, each) => sum + (each.rate ?? 0), 0));
  route();
  return true;
}

function askForToken() {
  openStream(null, null);
  update($("#streams"));
  show("sign-in");
  update($("#sign-in .refusal"), hasToken() && "That is not this service's token.");
  $("#sign-in input").focus();
}

const refresh = poll(listStreams, () => (locked ? null : "always"), { least: 500, rest: 5 });

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(event.target.elements.token.value);
  event.target.reset();
  locked = false;
  refresh();
});
on("status", drawList);
addEventListener("hashchange", () => locked || route());
refresh();
