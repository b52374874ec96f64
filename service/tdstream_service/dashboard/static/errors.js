// Error over time: against the exact values if there are any, else the TD error.

import { axis, colour, line, logTicks, plot } from "./charts.js";
import { $, update } from "./dom.js";
import { isShown } from "./legend.js";
import { view } from "./view.js";

function againstExact(learners, span) {
  const traces = learners
    .filter(isShown)
    .flatMap((learner) =>
      line(learner.name, span.points(learner, "error"), { color: colour(learner.colour), width: 1.5 }),
    );
  const text = "Root mean square over the states with an estimate. Lower is better.";
  const errors = traces.flatMap(({ y }) => y).filter((error) => error > 0);
  return ["Distance from the exact values", text, traces, logTicks(Math.min(...errors), Math.max(...errors))];
}

function tdError(learners, span) {
  const primary = learners.find(({ name }) => name === view.status.primary);
  const trace = (name, column, tone) =>
    line(name, span.points(primary, column), { color: colour(tone), width: 1.5 });
  const traces = primary
    ? [...trace("size (RMS)", "td_size", "--soft"), ...trace("mean", "td_mean", primary.colour)]
    : [];
  const text = `How much the latest steps surprise ${view.status.primary}. The mean nears 0 as it learns; the size settles at the task's noise.`;
  return [
    "TD error",
    text,
    traces,
    { exponentformat: "power", zeroline: true, zerolinecolor: colour("--soft") },
  ];
}

export function drawErrors({ learners }, span) {
  const judged = learners.filter(({ error }) => error.some(Number.isFinite));
  const [title, text, traces, yaxis] = judged.length ? againstExact(judged, span) : tdError(learners, span);
  update($("#errors h2"), title);
  update($("#errors p"), text);
  return plot($("#error-chart"), traces, {
    uirevision: JSON.stringify([view.stream, span.name, title]),
    xaxis: span.axis(),
    yaxis: axis(yaxis),
    showlegend: true,
    legend: {
      orientation: "h",
      x: 1,
      xanchor: "right",
      y: 1,
      yanchor: "bottom",
      itemclick: false,
      itemdoubleclick: false,
    },
  });
}
