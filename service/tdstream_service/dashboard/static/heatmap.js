// A heat map, for streams whose states are the cells of a grid.

import { ask } from "./api.js";
import { asText, axis, colour, onThemeChange, plot } from "./charts.js";
import { $, h, update } from "./dom.js";
import { formatFor } from "./format.js";
import { poll } from "./polling.js";
import { on, pick, progress, view } from "./view.js";

const MOST_STATES = 40_000;
const MOST_CELLS = 250_000;
const LABELLED_SIDE = 8;
const SAMPLED = 20;

// (row, column) is laid out as a matrix is; the others are (x, y), with y upward.
const GRIDS = [
  { pattern: /^\[(?<y>-?\d{1,9}),(?<x>-?\d{1,9})\]$/, titles: ["column", "row"], downward: true },
  { pattern: /^bin\[(?<x>\d{1,9}),(?<y>\d{1,9})\]$/, titles: ["first bin", "second bin"] },
  { pattern: /^x(?<x>-?\d{1,9})[_ ,]?y(?<y>-?\d{1,9})$/, titles: ["x", "y"] },
];

const chart = $("#map-chart");
const chooser = $("#map-learner");
let grid = null;
let listening = false;

/** The layout that most of `states` fit: a few named ones, such as "goal", don't spoil a map. */
const layoutOf = (states) =>
  GRIDS.find(({ pattern }) => states.filter((state) => pattern.test(state)).length > 0.8 * states.length);

function gridOf({ state: states, value: values }) {
  const layout = layoutOf(states);
  const cells = states.flatMap((state, row) => {
    const place = layout?.pattern.exec(state)?.groups;
    return place ? [{ state, value: values[row], x: Number(place.x), y: Number(place.y) }] : [];
  });
  if (!cells.length) return null;
  const [[x0, width], [y0, height]] = ["x", "y"].map((side) => {
    const places = cells.map((cell) => cell[side]);
    return [Math.min(...places), Math.max(...places) - Math.min(...places) + 1];
  });
  return width * height <= MOST_CELLS ? { ...layout, cells, x0, y0, width, height } : null;
}

/** Where the middle colour goes: near the mean, so that a few extreme cells don't wash out the rest. */
function middleOf(cells) {
  const values = cells.map(({ value }) => value).filter(Number.isFinite);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  return high > low ? Math.min(Math.max((mean - low) / (high - low), 0.15), 0.85) : 0.5;
}

async function draw() {
  $("#map").hidden = !grid;
  if (!grid) return;
  const { cells, x0, y0, width, height } = grid;
  const matrix = (field) => {
    const rows = Array.from({ length: height }, () => Array(width).fill(null));
    for (const cell of cells) rows[cell.y - y0][cell.x - x0] = field(cell);
    return rows;
  };
  const side = Math.max(width, height);
  const format = formatFor(
    cells.map(({ value }) => value),
    3,
  );
  const gap = side <= 16 ? 3 : side <= 40 ? 1 : 0;
  const trace = {
    type: "heatmap",
    x0,
    y0,
    z: matrix(({ value }) => value),
    customdata: matrix(({ state }) => asText(state)),
    text:
      side <= LABELLED_SIDE
        ? matrix(({ value }) => format(value)).map((row) => row.map((text) => text ?? ""))
        : undefined,
    texttemplate: side <= LABELLED_SIDE ? "%{text}" : undefined,
    textfont: { size: side <= 5 ? 12 : 9 },
    hovertemplate: "%{customdata}: %{z:.4~g}<extra></extra>",
    hoverongaps: false,
    xgap: gap,
    ygap: gap,
    colorscale: [0, middleOf(cells), 1].map((place, stop) => [place, colour(`--heat-${stop}`)]),
    colorbar: { thickness: 8, outlinewidth: 0, nticks: 6, ypad: 2 },
  };
  const shapes = cells
    .filter(({ state }) => state === view.state)
    .map(({ x, y }) => ({
      type: "rect",
      x0: x - 0.5,
      x1: x + 0.5,
      y0: y - 0.5,
      y1: y + 0.5,
      line: { color: colour("--ink"), width: 2 },
    }));
  const edge = (title, first, length, reversed) => {
    const range = [first - 0.55, first + length - 0.45];
    return axis({
      title,
      range: reversed ? range.toReversed() : range,
      showgrid: false,
      fixedrange: true,
      ticks: "",
      dtick: length <= 12 ? 1 : undefined,
    });
  };
  await plot(chart, [trace], {
    hovermode: "closest",
    xaxis: edge(grid.titles[0], x0, width, false),
    yaxis: edge(grid.titles[1], y0, height, grid.downward),
    shapes,
  });
  if (listening) return;
  listening = true;
  chart.on("plotly_click", ({ points: [{ x, y }] }) => {
    const cell = grid.cells.find((each) => each.x === x && each.y === y);
    if (cell) pick(cell.state);
  });
}

async function fetchGrid(wanted) {
  const fetchColumns = async (limit) =>
    (await ask(view.stream, "table", { learners: [chooser.value], limit })).columns;
  const likely = view.status.states <= MOST_STATES && (grid || layoutOf((await fetchColumns(SAMPLED)).state));
  const found = likely && wanted() ? gridOf(await fetchColumns(MOST_STATES)) : null;
  if (!wanted()) return;
  grid = found;
  await draw();
}

const refresh = poll(fetchGrid, progress, { least: 500, rest: 10 });

on("stream", () => {
  grid = null;
  update(chooser);
  draw();
  refresh();
});
on("settings", () => {
  const names = view.learners.map(({ name }) => name);
  const chosen = names.includes(chooser.value) ? chooser.value : view.status.primary;
  update(
    chooser,
    names.map((name) => h("option", null, name)),
  );
  chooser.value = chosen;
  refresh();
});
on("state", draw);
chooser.addEventListener("change", refresh);
onThemeChange(draw);
