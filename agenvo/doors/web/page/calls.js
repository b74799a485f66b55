// Being called on: the unread line, the tab's title, notifications, and what waits for our answer.

import * as api from "./api.js";
import { $, element, link, reconcile, spelled, tell } from "./dom.js";
import { name, time } from "./labels.js";
import { isForMe, linkTo } from "./message.js";
import { refreshing } from "./refresh.js";
import { emit, keep, kept, me, on, session, whenAnotherTabKeeps } from "./session.js";
import * as transcript from "./transcript.js";

const MOST_COUNTED = 99;
const MOST_NOTIFIED = 3; // at once
let read = null; // the newest message that was seen at the live end; null on a first visit
let newest = "";
let unread = new Set(); // the ids of those to our name
let settled = false; // whether `unread` has been filled for this name
let backlog = false; // the reader has yet to see where the unread messages begin

const readKey = () => `read ${me()}`;
const attends = () => !document.hidden && document.hasFocus();
const reading = () => attends() && transcript.isAtEnd() && !backlog;

function markUnread() {
  transcript.markUnreadAfter(read);
  backlog = true;
}

export function markAllRead() {
  backlog = false;
  update();
}

function noteNewest(messages) {
  if (read >= newest && messages.at(-1)?.id > newest && !reading()) markUnread();
  newest = messages.at(-1)?.id ?? "";
}

function update() {
  if (read === null) return;
  if (backlog && attends() && transcript.isDrawn() && !transcript.hidesUnread()) backlog = false;
  if (reading() && newest > read) keep(readKey(), (read = newest));
  unread = new Set([...unread].filter((id) => id > read));
  const count = unread.size > MOST_COUNTED ? `${MOST_COUNTED}+` : unread.size;
  $("backlog").hidden = !(backlog && transcript.hidesUnread());
  tell($("first-unread"), `↑ Unread${unread.size ? `, ${count} to you` : ""}`);
  const title = `${unread.size ? `(${count}) ` : ""}${$("room").textContent} · agenvo`;
  if (document.title !== title) document.title = title;
}

function count(messages, quietly) {
  const fresh = messages.filter((each) => isForMe(each) && each.id > read && !unread.has(each.id));
  for (const each of fresh) unread.add(each.id);
  if (!quietly && !attends() && notifies()) fresh.slice(-MOST_NOTIFIED).forEach(notify);
}

async function recount() {
  const [visit, speaker] = [session.visit, me()];
  if (!speaker || read === null) return;
  const filters = { all: false, as: speaker, to: speaker, after: read, last: MOST_COUNTED + 1 };
  const found = await api.hear(filters).catch(() => null);
  if (!found || visit !== session.visit || speaker !== me()) return;
  count(found, !settled);
  settled = true;
  update();
}

const notifies = () => localStorage.getItem("notify") === "yes" && globalThis.Notification?.permission === "granted";

function notify(message) {
  const title = `${spelled(message.speaker.slice(0, 80))} in ${$("room").textContent}`;
  try {
    // The tag makes one of those that several tabs raise.
    const shown = new Notification(title, { body: message.body.slice(0, 200), tag: message.id });
    shown.addEventListener("click", () => {
      focus();
      location.hash = linkTo(message.id);
    });
  } catch {
    tell($("no-notify"), "This browser shows no notifications from a page.");
  }
}

$("notify").checked = notifies();
$("notify").addEventListener("change", async () => {
  const wanted = $("notify").checked;
  localStorage.setItem("notify", wanted ? "yes" : "no");
  if (wanted) await globalThis.Notification?.requestPermission();
  $("notify").checked = notifies();
  const cause = isSecureContext ? "The browser does not allow them for this site." : "They need https, or localhost.";
  tell($("no-notify"), wanted && !notifies() ? cause : "");
});

function waitingItem(message) {
  const head = element("header", "", name(message.speaker), time(message.created_at));
  return element("li", "", link("", linkTo(message.id), head, element("p", "", message.body)));
}

function showWaiting({ total, latest }) {
  reconcile($("waiting"), latest, (each) => each.id, waitingItem);
  tell($("waiting-count"), total ? String(total) : "");
  tell($("people-count"), total ? String(total) : "");
  const idle = me() ? "Nothing." : "Give your name below a message to see it.";
  tell($("waiting-note"), total > latest.length ? `And ${total - latest.length} older.` : total ? "" : idle);
}

const NOTHING = { total: 0, latest: [] };
const loadWaiting = async () => (me() ? api.ask("waiting", { as: me() }) : NOTHING);
const refreshWaiting = refreshing(loadWaiting, showWaiting, 30000);

on("left", () => {
  [read, newest, unread, settled, backlog] = [null, "", new Set(), false, false];
  document.title = "agenvo";
  showWaiting(NOTHING);
});
on("connected", (latest) => {
  if (read === null) {
    newest = latest.at(-1)?.id ?? "";
    read = kept(readKey()) ?? newest;
    read = read > newest ? newest : read; // the room has lost that message
    keep(readKey(), read);
    if (read < newest) markUnread();
    settled = read === newest;
    count(latest, true);
  } else {
    noteNewest(latest);
    count(latest, false);
  }
  if (read < newest) recount();
  update();
});
on("arrived", (messages) => {
  noteNewest(messages);
  count(messages, false);
  if (messages.some((each) => isForMe(each) || each.speaker === me())) refreshWaiting();
  update();
});
on("said", () => backlog || transcript.markUnreadAfter(null));
let typing;
on("renamed", () => {
  [unread, settled] = [new Set(), false];
  clearTimeout(typing);
  typing = setTimeout(() => {
    if (read !== null) keep(readKey(), (read = kept(readKey()) ?? read));
    recount();
    refreshWaiting();
    update();
  }, 300);
});
whenAnotherTabKeeps(readKey, () => {
  if (read !== null && kept(readKey()) > read) [read, backlog] = [kept(readKey()), false];
  update();
});
$("all-read").addEventListener("click", markAllRead);
$("first-unread").addEventListener("click", async () => {
  const [first] = await api.hear({ after: read, limit: 1 }).catch(() => []);
  if (first) emit("sought", first.id);
});
for (const change of ["moved", "scroll"]) $("scroller").addEventListener(change, update);
for (const change of ["focus", "blur", "visibilitychange"]) addEventListener(change, update);
