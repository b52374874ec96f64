// What every chart shares: the theme, the axes and Plotly's idea of text.

import { short } from "./format.js";

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

export const onThemeChange = (redraw) =>
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

/** Plotly reads tags, entities and %{fields} in its labels. */
export const asText = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

export function axis(options) {
  const title = options.title && { text: options.title, font: { size: 11.5 }, standoff: 8 };
  const line = colour("--line");
  return {
    gridcolor: line,
    linecolor: line,
    showline: false,
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 6,
    ...options,
    title,
  };
}

/** Ticks at 1, 2, 5, 10, … or, over many decades, at the powers of ten. */
export function logTicks(low, high) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const decades = Math.log10(high / low);
  if (!(decades > 0.7 && decades < 12)) return { type: "log" };
  const leading = decades > 2.7 ? [1] : [1, 2, 5];
  const tickvals = Array.from({ length: last - first + 1 }, (_, k) =>
    leading.map((digit) => Number(`${digit}e${first + k}`)),
  ).flat();
  return { type: "log", tickvals, ticktext: tickvals.map((tick) => (tick < 1 ? `${tick}` : short(tick))) };
}

export const note = (text, place) => ({
  text,
  showarrow: false,
  xref: "paper",
  yref: "paper",
  x: 0.5,
  y: 0.5,
  ...place,
});

const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.data && target.offsetWidth) Plotly.Plots.resize(target);
});

export function plot(element, traces, layout) {
  sizes.observe(element);
  const theme = {
    font: { family: colour("--sans"), size: 11.5, color: colour("--soft") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 8, r: 8, t: 8, b: 8 },
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: {
      bgcolor: colour("--card"),
      bordercolor: colour("--line"),
      font: { color: colour("--ink"), size: 12 },
    },
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  return Plotly.react(element, traces, { ...theme, ...layout }, { displayModeBar: false, showTips: false });
}

export const clear = (element) =>
  element.data && plot(element, [], { xaxis: { visible: false }, yaxis: { visible: false } });

/** Two traces: the line, and dots that bridge each stretch in which nothing was recorded. */
export function line(name, { x, y, gaps }, style, options = {}) {
  const broken = (column) => column.flatMap((each, place) => (gaps.has(place) ? [null, each] : [each]));
  const bridged = (column) => [...gaps].flatMap((place) => [column[place - 1], column[place], null]);
  const shared = { type: "scatter", mode: "lines", yaxis: options.yaxis };
  const dotted = { color: style.color, width: 1, dash: "1px,3px" };
  return [
    { ...shared, x: bridged(x), y: bridged(y), line: dotted, hoverinfo: "skip", showlegend: false },
    {
      ...shared,
      name: asText(name),
      x: broken(x),
      y: broken(y),
      line: style,
      hovertemplate: "%{y:.4~g}",
      ...options,
    },
  ];
}
