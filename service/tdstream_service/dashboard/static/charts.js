// What every chart shares: the theme, the axes and Plotly's idea of text.

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

export const onThemeChange = (redraw) => matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

/** Plotly reads tags, entities and %{fields} in its labels. */
export const asText = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

export function axis(options) {
  const title = options.title && { text: options.title, font: { size: 11.5 }, standoff: 8 };
  const line = colour("--line");
  return { gridcolor: line, linecolor: line, zeroline: false, automargin: true, ticklabelstandoff: 6, ...options, title };
}

export const note = (text, place) => ({ text, showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5, ...place });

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
    hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--line"), font: { color: colour("--ink"), size: 12 } },
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  return Plotly.react(element, traces, { ...theme, ...layout }, { displayModeBar: false, showTips: false });
}

export const clear = (element) => element.data && plot(element, [], { xaxis: { visible: false }, yaxis: { visible: false } });

export function line(name, x, y, style) {
  const known = y.filter((value) => value !== null).length;
  return {
    type: "scatter",
    mode: known === 1 ? "markers" : "lines",
    name: asText(name),
    x,
    y,
    line: style,
    marker: { color: style.color },
    hovertemplate: "%{y:.4~g}",
  };
}
