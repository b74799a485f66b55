// Talking to the server. Streams use fetch, since EventSource can't send the token in a header.

const SILENCE_MS = 25000; // the server sends a heartbeat every 10 seconds
const ANSWER_MS = 20000;
const PATIENCE_MS = 120000; // for what may have to read the whole room

export class Refused extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

export const causeOf = (error) => (error instanceof Refused ? error.message : "the server did not answer");

// Whether a request that failed so may have been carried out.
export const isUnsure = (error) => !(error instanceof Refused) || error.status >= 500;

// Behind a proxy, other paths of this origin may be other servers, which must never get it.
const TOKEN = `token ${location.pathname}`;
export const token = () => sessionStorage.getItem(TOKEN) ?? "";

// Takes a bare token, or the whole link that holds one.
export function keepToken(text) {
  sessionStorage.setItem(TOKEN, text.trim().split("#token=").pop().replace(/[^!-~]/g, ""));
}

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

async function request(path, parameters, { headers, ...options } = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  headers = { authorization: `Bearer ${token()}`, ...headers };
  const response = await fetch(`${path}?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS), ...options, headers });
  if (!response.ok) {
    const reason = await response.json().then((body) => body.error, () => null);
    throw new Refused(response.status, reason ?? `the server answered ${response.status}`);
  }
  return response;
}

export const ask = async (what, parameters = {}) => (await request(`page/${what}`, parameters)).json();

export async function room(has) {
  return (await request("page/room", { has }, { signal: AbortSignal.timeout(ANSWER_MS) })).json();
}

export async function hear(filters, options) {
  const text = await (await request("messages", { all: true, ...filters }, options)).text();
  return text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

// With the same key and fields, it is carried out once, however often it is sent.
export async function post(path, fields, key) {
  const headers = { "content-type": "application/json", "idempotency-key": key };
  const body = JSON.stringify(fields);
  const signal = AbortSignal.timeout(ANSWER_MS + body.length / 100);
  return (await request(path, {}, { method: "POST", headers, body, signal })).json();
}

// Hands over batches of the messages after a cursor, until the connection ends, `abort` is used,
// or the server says that the room may be another.
export async function follow(after, abort, opened, received) {
  let watchdog;
  const alive = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => abort.abort(), SILENCE_MS);
  };
  try {
    alive();
    const response = await request("events", { after }, { signal: abort.signal });
    opened();
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let partial = "";
    for (let chunk; !(chunk = await reader.read()).done; ) {
      alive();
      const parts = chunk.value.split("\n");
      parts[0] = partial + parts[0];
      partial = parts.pop();
      if (parts.includes(": changed")) return;
      const data = parts.filter((line) => line.startsWith("data: "));
      if (data.length) received(data.map((line) => JSON.parse(line.slice(6))));
    }
  } finally {
    clearTimeout(watchdog);
    abort.abort();
  }
}
