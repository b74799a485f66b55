// Start-up, the connection, and the keys.

import * as api from "./api.js";
import * as composer from "./composer.js";
import { $ } from "./render.js";
import * as roster from "./roster.js";
import * as transcript from "./transcript.js";

let retryNow = () => {};

function show(state, trouble = "") {
  $("status").dataset.state = state;
  $("status").textContent = { live: "Live", lost: "Reconnecting", locked: "Locked" }[state];
  complain(trouble);
}

function complain(trouble) {
  $("trouble").textContent = trouble;
  $("trouble").hidden = !trouble;
}

const failed = (error) => complain(`That did not load: ${error.message}.`);

function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  api.keepToken(location.hash);
  history.replaceState(null, "", location.pathname);
  retryNow();
}

async function stayConnected() {
  let cursor = null;
  let pause = 250;
  const opened = (room) => {
    pause = 250;
    $("login").close();
    $("room").textContent = room.split(/[\\/]/).filter(Boolean).pop() ?? room;
    $("room").title = room;
    document.title = `${$("room").textContent} · agenvo`;
    show("live");
    roster.load().catch(failed);
  };
  const received = (messages) => {
    cursor = messages.at(-1).id;
    transcript.arrived(messages);
    roster.arrived(messages);
  };
  for (;;) {
    let refusal = null;
    try {
      composer.allow(await api.grant());
      cursor ??= (await transcript.open("")).at(-1)?.id ?? "";
      await api.follow(cursor, opened, received);
    } catch (error) {
      if (error instanceof api.Refused) refusal = error;
    }
    if (refusal?.status === 401) {
      show("locked");
      if (!$("login").open) $("login").showModal();
    } else {
      show("lost", refusal?.message ?? "The connection is lost. Messages will catch up when it is back.");
    }
    pause = Math.min(pause * 1.5, 3000);
    await new Promise((resolve) => setTimeout((retryNow = resolve), pause));
  }
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
function applyTheme() {
  const usual = prefersDark.matches ? "dark" : "light";
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? usual;
}
prefersDark.addEventListener("change", applyTheme);
$("theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});

let typing;
$("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => transcript.open($("search").value).catch(failed), 250);
});
$("older").addEventListener("click", () => transcript.loadOlder().catch(failed));
$("composer").addEventListener("said", transcript.toEnd);
$("login-form").addEventListener("submit", (event) => {
  event.preventDefault();
  api.keepToken($("token").value);
  $("token").value = "";
  retryNow();
});

const KEYS = new Map([
  ["/", () => $("search").focus()],
  ["c", () => $("body").focus()],
  ["j", () => transcript.step(true)],
  ["k", () => transcript.step(false)],
  ["r", transcript.replyToChosen],
]);
document.addEventListener("keydown", (event) => {
  const busy = event.target.matches("input, textarea, select");
  if (busy || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});

addEventListener("hashchange", takeTokenFromLink);
applyTheme();
takeTokenFromLink();
stayConnected();
