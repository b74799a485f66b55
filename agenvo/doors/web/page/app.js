// Start-up, what the address shows, the theme, and the keys.

import * as api from "./api.js";
import "./board.js";
import { markAllRead } from "./calls.js";
import "./composer.js";
import { stayConnected, useToken } from "./connection.js";
import { $, tell } from "./dom.js";
import { patternFor } from "./matches.js";
import { linkTo } from "./message.js";
import * as search from "./search.js";
import { on, session } from "./session.js";
import * as transcript from "./transcript.js";

let owed = false; // what the address names has yet to be shown
let typing;

// The address ends in #tasks, #people, #search=TEXT, #message=ID with or without a search, or nothing.
async function route() {
  if (location.hash.startsWith("#token=")) {
    useToken(location.hash);
    history.replaceState(null, "", location.pathname);
  }
  const wanted = new URLSearchParams(location.hash.slice(1));
  const [message, text] = [wanted.get("message"), wanted.get("search") ?? ""];
  const view = ["tasks", "people"].find((each) => wanted.has(each)) ?? (text && !message ? "results" : "talk");
  document.body.dataset.view = view;
  for (const each of ["talk", "results", "tasks"]) $(each).hidden = each !== view;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = String(tab.dataset.view === view);
  clearTimeout(typing);
  if ($("search").value !== text) $("search").value = text;
  transcript.markPassing(Boolean(message));
  owed = session.room === null;
  if (owed) return;
  search.open(text);
  const place = history.state?.place; // where the reader was, who has come back here
  if (place) history.replaceState(null, "");
  if (!message && !place) return;
  await (place ? transcript.returnTo(place) : transcript.openAround(message, patternFor(text))).catch((error) => {
    owed = api.isUnsure(error);
    tell($("missing"), `That message did not load: ${api.causeOf(error)}.`);
  });
  transcript.markPassing(false);
}

function go(hash, replacing = false) {
  const same = hash === (location.hash || "#");
  if (!$("talk").hidden) history.replaceState({ place: transcript.place() }, "");
  history[replacing || same ? "replaceState" : "pushState"](null, "", hash === "#" ? location.pathname : hash);
  route();
}

function showEnd() {
  go("#");
  transcript.toEnd();
}

function toLiveEnd() {
  showEnd();
  markAllRead();
}

function write() {
  if ($("talk").hidden && $("results").hidden) go("#");
  $("body").focus();
}

addEventListener("popstate", route);
document.addEventListener("click", (event) => {
  const hash = event.target.closest("a[href^='#']")?.getAttribute("href");
  if (!hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(hash);
});
$("search").addEventListener("input", () => {
  const text = $("search").value;
  const show = () => go(`#${text.trim() && new URLSearchParams({ search: text })}`, !$("results").hidden);
  clearTimeout(typing);
  typing = setTimeout(show, 250);
});
$("search").addEventListener("keydown", (event) => ["Enter", "ArrowDown"].includes(event.key) && search.step(true));
$("latest").addEventListener("click", toLiveEnd);
on("sought", (id) => go(linkTo(id)));
on("said", showEnd);
on("chosen", write);
on("replying", write);
on("left", () => (owed = true));
on("connected", () => owed && route());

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

const shownList = () => ($("results").hidden ? transcript : search);
const KEYS = new Map([
  ["/", () => $("search").focus()],
  ["c", write],
  ["j", () => shownList().step(true)],
  ["k", () => shownList().step(false)],
  ["r", transcript.replyToChosen],
  ["l", toLiveEnd],
  ["t", () => go($("tasks").hidden ? "#tasks" : "#")],
]);
document.addEventListener("keydown", (event) => {
  const busy = event.target.matches("input, textarea, select") || $("login").open;
  if (busy && event.key === "Escape" && !event.isComposing) {
    ["scroller", "results", "tasks"].map($).find((each) => each.offsetHeight)?.focus();
  }
  if (busy || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});

applyTheme();
route();
stayConnected();
