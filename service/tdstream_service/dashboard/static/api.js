// Calls to the service, with its token if it has one.

const TOKEN = "tdstream-token";
const PATIENCE = 60_000;

/** A call that failed. Its `status` is 0 if the service could not be reached. */
export class Failed extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

function unreachable() {
  throw new Failed(0, "The service can't be reached.");
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

// A header holds bytes, and the service compares the token's UTF-8.
export const keepToken = (token) =>
  sessionStorage.setItem(TOKEN, String.fromCharCode(...new TextEncoder().encode(token)));

export async function request(path, options) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  const response = await fetch(path, { headers, cache: "no-store", ...options }).catch(unreachable);
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Failed(response.status, body.detail);
}

export async function call(path, method = "GET", body = undefined) {
  const options = { method, body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE) };
  return (await request(path, options)).json().catch(unreachable);
}

/** Neither of these waits for a learner or hurries a solve. */
export const status = (stream) => call(`v1/streams/${stream}?wait=false`);
export const ask = (stream, form, query) =>
  call(`v1/streams/${stream}/${form}`, "POST", { ...query, wait: false });
