// Staying connected, and making sure that what is shown is the room that the server has now.

import * as api from "./api.js";
import { $, tell } from "./dom.js";
import { emit, enter, leave, session } from "./session.js";
import { borrowToken } from "./tabs.js";
import { PAGE } from "./transcript.js";

const CHECK_MS = 3000;
const MOST_STREAMS = 3; // a browser makes only six connections to one server
const streams = new BroadcastChannel("streams");
let stream = new AbortController();
let retryNow = () => {};
let anchor = ""; // a message of the room that is shown
let cursor = "";
let typedToken = false;
let newerStreams = 0;

function show(state, trouble = "") {
  $("status").dataset.state = state;
  $("status").textContent = { live: "Live", lost: "Reconnecting", locked: "Locked" }[state];
  tell($("trouble"), trouble);
}

function reconnect() {
  stream.abort("again");
  retryNow();
}

// A room is the same if it has the same path, and still has a message that we know.
export async function check() {
  const [visit, newest] = [session.visit, cursor];
  const { room, grant, has } = await api.room(anchor);
  if (visit !== session.visit) return false;
  const same = room === session.room && has && JSON.stringify(grant) === JSON.stringify(session.grant);
  anchor = same ? newest : "";
  if (!same) {
    leave();
    cursor = "";
    $("room").textContent = room.split(/[\\/]/).filter(Boolean).pop() ?? room;
    $("room").title = grant.speaker === null ? room : "";
    enter(room, grant);
    reconnect();
  }
  return same;
}

function lock(reason) {
  if (typedToken) tell($("refusal"), `That did not open it: ${reason}.`);
  if (session.room !== null) {
    tell($("refusal"), `The token no longer opens it: ${reason}.`);
    Object.assign($("room"), { textContent: "agenvo", title: "" });
    leave();
  }
  typedToken = false;
  anchor = "";
  show("locked");
  if (!api.token()) borrowToken(useToken);
  if (!$("login").open) $("login").showModal();
}

async function connect() {
  await check();
  const [visit, own] = [session.visit, (stream = new AbortController())];
  $("login").close();
  $("token").value = "";
  tell($("refusal"), "");
  const latest = await api.hear({ last: PAGE }, { signal: own.signal });
  if (visit !== session.visit) return;
  cursor = latest.at(-1)?.id ?? "";
  anchor ||= cursor;
  emit("connected", latest);
  if (document.hidden && newerStreams >= MOST_STREAMS) return "resting";
  const opened = () => {
    show("live");
    newerStreams = 0;
    streams.postMessage("opened");
  };
  await api.follow(cursor, own, opened, (messages) => {
    cursor = messages.at(-1).id;
    anchor ||= cursor;
    emit("arrived", messages);
  });
}

export async function stayConnected() {
  for (let pause = 0; ; pause = Math.min(pause * 1.5 + 100, 3000)) {
    const [began, before] = [performance.now(), stream];
    try {
      if ((await connect()) === "resting") pause = CHECK_MS;
    } catch (error) {
      if (error.status === 401) lock(error.message);
      else if (stream !== before && stream.signal.reason === "again") pause = 0;
      else show("lost", error.status ? error.message : "The connection is lost. Messages will catch up when it is back.");
    }
    if (performance.now() - began > CHECK_MS && $("status").dataset.state === "live") pause = 0;
    await new Promise((resolve) => setTimeout((retryNow = resolve), pause));
  }
}

export function useToken(text) {
  api.keepToken(text);
  typedToken = true;
  reconnect();
}

streams.addEventListener("message", () => {
  if (++newerStreams >= MOST_STREAMS && document.hidden) stream.abort("again");
});

function checkQuietly() {
  if ($("status").dataset.state === "live" && !document.hidden) check().catch(reconnect);
}

setInterval(checkQuietly, 2 * CHECK_MS);
document.addEventListener("visibilitychange", () => retryNow());
document.addEventListener("resume", reconnect); // what a frozen tab has missed may be very much
$("login").addEventListener("cancel", (event) => event.preventDefault());
$("login-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken($("token").value);
});
