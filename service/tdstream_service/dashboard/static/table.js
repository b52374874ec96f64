// Values by state. The service sorts, searches and pages, so a million states are no more to draw than ten.

import { call, request } from "./api.js";
import { $, h, onClick, update } from "./dom.js";
import { count, formatFor, plural, short } from "./format.js";
import { margin, wantIntervals } from "./intervals.js";
import { poll } from "./polling.js";
import { coloured, on, pick, progress, view } from "./view.js";

const ROWS = 16;
const MOST_ACTIONS = 24;
const TYPING_MS = 200;
const START = { sort: "visits", descending: true, offset: 0, search: "" };

let query = { ...START };
let page = null;

const estimate = (row, { name }) =>
  Object.hasOwn(row.estimates, name) ? row.estimates[name] : { value: null };

function extent(row, learner) {
  const [{ value }, half] = [estimate(row, learner), margin(row.state, learner.name) ?? 0];
  return value === null ? [] : [value - half, value + half];
}

function strip(row, low, high) {
  const across = (value) => (high > low ? (100 * (value - low)) / (high - low) : 50);
  const marks = view.learners.map((learner, place) => {
    const [from, to] = extent(row, learner).map(across);
    if (from === undefined) return null;
    const style = `${coloured(learner)}; top: ${(100 * (place + 1)) / (view.learners.length + 1)}%`;
    return [
      h("span", { class: "interval", style: `${style}; left: ${from}%; width: ${to - from}%` }),
      h("span", { class: "dot", style: `${style}; left: ${(from + to) / 2}%` }),
    ];
  });
  const exact =
    Number.isFinite(row.exact) && h("span", { class: "exact", style: `left: ${across(row.exact)}%` });
  return h(
    "td",
    { class: "side-by-side", "aria-hidden": "true" },
    h("div", { class: "strip" }, exact, marks),
  );
}

/** In an `annotated` column every cell leaves room for a note, so that the values line up. */
function valueCell(row, learner, format, annotated) {
  const { value, old, reason } = estimate(row, learner);
  const half = value === null ? null : margin(row.state, learner.name);
  const title = old ? "From before the policy or task changed: the state has not been seen since" : reason;
  const note = old ? "old" : half !== null && `±${format(half)}`;
  const room = `min-width: ${format(0).length + 1}ch`;
  return h(
    "td",
    { class: old && "old", title },
    format(value),
    annotated && h("small", { class: "note", style: room }, note),
  );
}

function actionsRow({ actions }, format, colspan) {
  const item = ({ action, count: times, q }) =>
    h(
      "li",
      null,
      h("code", null, action),
      " ",
      h("b", { title: "Q(s, a)" }, format(q)),
      h("small", null, `${short(times)}×`),
    );
  const best = actions?.toSorted((a, b) => (b.q ?? -Infinity) - (a.q ?? -Infinity)) ?? [];
  const none = actions
    ? "No actions were recorded here."
    : "Add a Batch TD learner to see each action's value.";
  const more = best.length > MOST_ACTIONS && h("li", null, `and ${count(best.length - MOST_ACTIONS)} more`);
  const content = best.length
    ? h("ul", { "aria-label": "Actions, best first" }, best.slice(0, MOST_ACTIONS).map(item), more)
    : h("small", null, none);
  return h("tr", { class: "actions" }, h("td", { colspan }, content));
}

function heading(sort, ...label) {
  const order = query.sort === sort && (query.descending ? "descending" : "ascending");
  return h(
    "th",
    { scope: "col", "aria-sort": order },
    h("button", { class: "plain", "data-sort": sort }, label),
  );
}

function draw() {
  const [rows, { learners }] = [page?.values ?? [], view];
  const judged = rows.some((row) => "exact" in row);
  const reach = rows.flatMap((row) =>
    [row.exact ?? [], learners.map((learner) => extent(row, learner))].flat(2),
  );
  const [low, high, format] = [Math.min(...reach), Math.max(...reach), formatFor(reach)];
  const scale =
    reach.length > 0 && h("div", null, h("span", null, format(low)), h("span", null, format(high)));
  update(
    $("#values thead"),
    h(
      "tr",
      null,
      heading("state", "State"),
      heading("visits", "Visits"),
      learners.map((learner) =>
        heading(learner.name, h("span", { class: "dot", style: coloured(learner) }), learner.name),
      ),
      judged && h("th", { scope: "col" }, "exact"),
      h("th", { class: "side-by-side", "aria-hidden": "true" }, scale),
    ),
  );
  const hasNote = (row, learner) => estimate(row, learner).old || margin(row.state, learner.name) !== null;
  const annotated = new Set(learners.filter((learner) => rows.some((row) => hasNote(row, learner))));
  const focused = document.activeElement.closest("tr.state")?.dataset.state;
  update(
    $("#values tbody"),
    rows.map((row) => {
      const picked = row.state === view.state;
      const button = h(
        "button",
        { class: "plain", title: row.state, "aria-pressed": `${picked}` },
        h("code", null, row.state),
      );
      const cells = [
        h("td", null, button),
        h("td", null, count(row.visits)),
        learners.map((each) => valueCell(row, each, format, annotated.has(each))),
        judged && h("td", null, format(row.exact)),
        strip(row, low, high),
      ];
      return [
        h("tr", { class: picked ? "state picked" : "state", "data-state": row.state }, cells),
        picked && actionsRow(row, format, learners.length + 3 + judged),
      ];
    }),
  );
  // Rows change places as they are sorted afresh, and the keyboard stays with its state.
  const kept = [...document.querySelectorAll("tr.state")].find((row) => row.dataset.state === focused);
  kept?.querySelector("button").focus({ preventScroll: true });

  const range = rows.length
    ? `${count(query.offset + 1)}–${count(query.offset + rows.length)} of ${plural(page.matching, "state")}`
    : "No state matches.";
  update($("#shown"), page && (page.matching || query.search ? range : "No states yet."));
  $("#previous").disabled = !query.offset;
  $("#next").disabled = !page || page.next === null;
}

async function fetchPage(wanted) {
  const actions = view.learners.some(({ family }) => family === "batch");
  const reply = await call(`dashboard/streams/${view.stream}/values`, "POST", {
    ...query,
    limit: ROWS,
    actions,
    wait: false,
  });
  if (!wanted()) return;
  page = reply;
  wantIntervals(
    page.values.map(({ state }) => state),
    draw,
  );
  draw();
}

const refresh = poll(fetchPage, progress, { least: 1000, rest: 20 });

function change(fields) {
  query = { ...query, offset: 0, ...fields };
  refresh();
}

async function download({ target }) {
  const { stream } = view;
  target.disabled = true;
  try {
    const response = await request(
      `dashboard/streams/${stream}/values.csv?${new URLSearchParams({ search: query.search })}`,
    );
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `${stream}.csv` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    update($("#shown"), `The download failed: ${error.message}`);
  }
  target.disabled = false;
}

let typing;
$("#search").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => change({ search: target.value }), TYPING_MS);
});
$("#previous").addEventListener("click", () => change({ offset: Math.max(query.offset - ROWS, 0) }));
$("#next").addEventListener("click", () => change({ offset: query.offset + ROWS }));
$("#download").addEventListener("click", download);
onClick($("#values thead"), "sort", (sort) =>
  change({ sort, descending: sort === query.sort ? !query.descending : sort !== "state" }),
);
onClick($("#values tbody"), "state", pick);

on("state", draw);
on("stream", () => {
  [page, $("#search").value] = [null, ""];
  change(START);
  draw();
});
on("settings", () => {
  const sortable = ["state", "visits", ...view.learners.map(({ name }) => name)];
  page = null;
  draw();
  change(sortable.includes(query.sort) ? {} : { sort: START.sort });
});
