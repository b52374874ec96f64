// What is being looked at. The stream and the state are kept in the address, so a reload or a link keeps them.

export const view = {
  stream: null,
  state: null,
  status: null, // the stream's latest, or null until it has come
  learners: [],
  rate: 0,
};

const listeners = { stream: [], settings: [], status: [], state: [], lines: [] };
export const on = (change, listener) => listeners[change].push(listener);
export const announce = (change) => listeners[change].forEach((listener) => listener());

const KINDS = {
  td0: ["online", "TD(0)"],
  nstep: ["online", "n-step TD"],
  td_lambda: ["online", "TD(λ)"],
  mc: ["episodic", "Monte Carlo"],
  lambda_return: ["episodic", "Offline λ-return"],
  batch_td: ["batch", "Batch TD"],
};
const COLOURS = { online: 4, episodic: 3, batch: 2 };

export const addressed = (name) => new URLSearchParams(location.hash.slice(1)).get(name);
export const address = (stream, state = null) =>
  `#${new URLSearchParams(state === null ? { stream } : { stream, state })}`;

export function openStream(stream, state) {
  Object.assign(view, { stream, state, status: null, learners: [] });
  announce("stream");
}

export function pick(state) {
  view.state = state;
  history.replaceState(null, "", address(view.stream, state));
  announce("state");
}

const settingsOf = (status) => JSON.stringify([status?.gamma, status?.follow, status?.learners]);

export function setStatus(status) {
  const changed = settingsOf(status) !== settingsOf(view.status);
  const [behind, held] = [status.behind, status.held].map((counts) => new Map(Object.entries(counts)));
  const used = { online: 0, episodic: 0, batch: 0 };
  view.status = status;
  view.learners = Object.entries(status.learners).map(([name, settings]) => {
    const [family, title] = KINDS[settings.kind] ?? ["online", settings.kind];
    const colour = `--${family}-${used[family]++ % COLOURS[family]}`;
    return { name, settings, family, title, colour, behind: behind.get(name) ?? 0, held: held.get(name) };
  });
  announce("status");
  if (changed) announce("settings");
}

/** Changes whenever the stream's values may have; null while there is no stream to show. */
export function progress() {
  const { status } = view;
  return status && JSON.stringify([status.transitions, status.behind, status.lag, status.window.start]);
}

export const coloured = (learner) => `--colour: var(${learner.colour})`;
