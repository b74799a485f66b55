// Talking to the server. Streams use fetch, since EventSource can't send the token in a header.

const SILENCE_MS = 25000; // the server sends a heartbeat every 10 seconds

export class Refused extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

// Takes a bare token, or the whole link that holds one.
export function keepToken(text) {
  sessionStorage.setItem("token", text.trim().split("#token=").pop().replace(/[^!-~]/g, ""));
}

async function request(path, { headers, ...options } = {}) {
  const authorization = `Bearer ${sessionStorage.getItem("token") ?? ""}`;
  const response = await fetch(path, { ...options, headers: { authorization, ...headers } });
  if (!response.ok) {
    const reason = await response.json().then((body) => body.error, () => response.statusText);
    throw new Refused(response.status, reason);
  }
  return response;
}

async function lines(path) {
  const text = await (await request(path)).text();
  return text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

export const grant = async () => (await request("token")).json();
export const who = () => lines("who");

export function hear(filters) {
  const given = Object.entries({ all: true, ...filters }).filter(([, value]) => value);
  return lines(`messages?${new URLSearchParams(given)}`);
}

export async function say(message) {
  const headers = { "content-type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(message) };
  return (await request("messages", { ...options, signal: AbortSignal.timeout(60000) })).json();
}

// Hands over batches of the messages after a cursor, until the connection ends.
export async function follow(after, opened, received) {
  const abort = new AbortController();
  let watchdog;
  const alive = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => abort.abort(), SILENCE_MS);
  };
  try {
    alive();
    const response = await request(`events?after=${after}`, { signal: abort.signal });
    opened(decodeURIComponent(response.headers.get("x-agenvo-room") ?? ""));
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let partial = "";
    for (let chunk; !(chunk = await reader.read()).done; ) {
      alive();
      const parts = chunk.value.split("\n");
      parts[0] = partial + parts[0];
      partial = parts.pop();
      const data = parts.filter((line) => line.startsWith("data: "));
      if (data.length) received(data.map((line) => JSON.parse(line.slice(6))));
    }
  } finally {
    clearTimeout(watchdog);
    abort.abort();
  }
}
