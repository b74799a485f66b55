// A window on the conversation: an unbroken run of messages, which may reach the live end.

import * as api from "./api.js";
import { $, steadily, tell } from "./dom.js";
import { article, discard, isForMe } from "./message.js";
import { emit, on, session } from "./session.js";

export const PAGE = 60;
const MOST_SHOWN = 300;
const PACE_MS = 100; // between drawings, so that a busy room leaves time for the keyboard
const list = $("messages");
const scroller = $("scroller");
let live = true; // the window ends at the newest message
let pinned = true; // and is scrolled there
let top = 0;
let recent = []; // the newest messages, in order and with no gap
let floor = null; // an id after which `recent` has everything; null before the first connection
let view = 0; // counts the windows, so that a late answer for an earlier one is dropped
let timer = 0;
let unreadAfter = null;
let passing = false; // the window is about to be elsewhere

const firstId = () => list.firstElementChild?.id ?? "";
const lastId = () => list.lastElementChild?.id ?? "";
const shown = (id) => list.children.namedItem(id);

const isLookedAt = () => !$("talk").hidden && !passing;
export const isDrawn = () => isLookedAt() && (!live || lastId() >= (recent.at(-1)?.id ?? ""));
export const isAtEnd = () => live && pinned && isLookedAt();

function isHeld() {
  const selection = getSelection();
  return (!selection.isCollapsed && list.contains(selection.anchorNode)) || list.querySelector("article:focus-visible");
}

const inSight = () => {
  const { top, bottom } = scroller.getBoundingClientRect();
  const boxes = [...list.children].map((each) => [each, each.getBoundingClientRect()]);
  return boxes.filter(([, box]) => box.bottom > top && box.top < bottom).map(([each]) => each);
};

// Any scrolling upwards lets go of the end, however little. So does unfolding, selecting or choosing.
function notePlace(resized = false) {
  if (!scroller.offsetHeight) return;
  const gap = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  if (isHeld()) pinned = false;
  else if (gap < 4) pinned = live;
  else if (resized || scroller.scrollTop < top - 1) pinned = false;
  top = scroller.scrollTop;
}

function update() {
  if (pinned) scroller.scrollTop = scroller.scrollHeight;
  top = scroller.scrollTop;
  $("newer").hidden = live;
  $("latest").hidden = live && pinned;
  tell($("empty"), list.firstElementChild || floor === null ? "" : "Nobody has spoken yet.");
  drawUnreadLine();
  scroller.dispatchEvent(new Event("moved"));
}

function drawUnreadLine() {
  let first = null;
  for (let at = list.lastElementChild; unreadAfter !== null && at?.id > unreadAfter; at = at.previousElementSibling) first = at;
  if (first === list.firstElementChild && !$("older").hidden) first = null; // it lies further up
  const former = list.querySelector(".first-unread");
  if (former === first) return;
  former?.classList.remove("first-unread");
  first?.classList.add("first-unread");
  if (pinned) top = scroller.scrollTop = scroller.scrollHeight;
}

// Whether unread messages lie above what is in sight.
export function hidesUnread() {
  const line = list.querySelector(".first-unread");
  if (line) return line.getBoundingClientRect().top < scroller.getBoundingClientRect().top;
  return unreadAfter !== null && firstId() > unreadAfter;
}

export function markPassing(now) {
  passing = now;
  scroller.dispatchEvent(new Event("moved"));
}

export function markUnreadAfter(id) {
  unreadAfter = id;
  drawUnreadLine();
}

function drawn(messages, pattern) {
  const atHand = new Map(messages.map((each) => [each.id, each]));
  const resized = () => (notePlace(true), update());
  return messages.map((each) => {
    const answered = typeof each.reply_to === "string" && (atHand.get(each.reply_to) ?? shown(each.reply_to)?.message);
    return article(each, answered, pattern?.(each), resized);
  });
}

function replace(messages, hasOlder, pattern) {
  view++;
  [...list.children].forEach(discard);
  list.append(...drawn(messages, pattern));
  $("older").hidden = !hasOlder;
}

// Makes a change above what is in sight, which stays where it is.
function keepingPlace(change) {
  const mark = inSight()[0];
  const before = mark?.getBoundingClientRect().top;
  change();
  if (mark?.isConnected) scroller.scrollTop += mark.getBoundingClientRect().top - before;
  top = scroller.scrollTop;
}

function trimTop() {
  while (list.childElementCount > MOST_SHOWN) {
    discard(list.firstElementChild);
    $("older").hidden = false;
  }
}

// Brings a live window up to the newest message, or lets it fall behind if its reader has.
function draw() {
  timer = 0;
  notePlace();
  const fresh = live ? recent.filter((each) => each.id > lastId()) : [];
  const joins = lastId() >= floor;
  if (fresh.length && pinned && (!joins || fresh.length > 2 * PAGE)) {
    replace(recent.slice(-PAGE), floor !== "" || recent.length > PAGE);
  } else if (fresh.length && (pinned || (joins && list.childElementCount + fresh.length < 2 * MOST_SHOWN))) {
    list.append(...drawn(fresh));
    if (pinned) trimTop();
  } else if (fresh.length) {
    live = false;
  }
  update();
}

function remember(messages) {
  recent = recent.concat(messages.filter((each) => each.id > (recent.at(-1)?.id ?? "")));
  if (recent.length > MOST_SHOWN) floor = recent.splice(0, recent.length - MOST_SHOWN).at(-1).id;
}

// Takes the room's latest page, which may or may not join on to what we have.
function catchUp(latest) {
  const whole = latest.length < PAGE;
  if (floor === null || !(whole || latest[0].id <= recent.at(-1)?.id)) {
    [recent, floor] = [[], whole ? "" : latest[0].id];
  }
  remember(latest);
  steadily(list, draw);
}

export function toEnd() {
  view++;
  if (isHeld()) {
    getSelection().removeAllRanges();
    scroller.focus();
  }
  if (!live) replace([], false);
  live = pinned = true;
  top = 0;
  tell($("missing"), "");
  draw();
}

// Brings a message into the window. Returns its whole id, unless it is gone or no longer wanted.
async function loadAround(id) {
  const mine = ++view;
  tell($("missing"), "");
  if (shown(id)) return id;
  const half = PAGE / 2;
  const sides = [{ before: id, last: half }, { id }, { after: id, limit: half }];
  const [before, own, after] = await Promise.all(sides.map((filters) => api.hear(filters)));
  if (mine !== view) return;
  if (!own.length) return tell($("missing"), "That message is not in this room. It may have been deleted.");
  replace([...before, ...own, ...after], before.length === half);
  live = after.length < half;
  return own[0].id;
}

// Returns where the reader is, for `returnTo`.
export function place() {
  const [first] = live && pinned ? [] : inSight();
  return first ? { id: first.id, top: first.getBoundingClientRect().top } : {};
}

export async function returnTo({ id, top }) {
  if (!id) return toEnd();
  if (!(await loadAround(id))) return;
  pinned = false;
  update();
  scroller.scrollTop += shown(id).getBoundingClientRect().top - top;
  draw();
}

// Opens the conversation around a message. A pattern is marked in it.
export async function openAround(wanted, pattern) {
  const id = await loadAround(wanted);
  if (!id) return;
  if (pattern) {
    const [marked] = drawn([shown(id).message], () => pattern);
    shown(id).replaceWith(marked);
  }
  pinned = false;
  update();
  list.querySelector(".target")?.classList.remove("target");
  shown(id).classList.add("target");
  shown(id).focus({ preventScroll: true });
  const aim = shown(id).querySelector(".body mark") ?? shown(id);
  aim.scrollIntoView({ block: aim.offsetHeight > scroller.clientHeight ? "start" : "center" });
  draw();
}

async function loadOlder() {
  const [mine, first] = [view, firstId()];
  const page = await api.hear({ last: PAGE, before: first });
  if (mine !== view || first !== firstId()) return;
  keepingPlace(() => {
    list.prepend(...drawn(page));
    $("older").hidden = page.length < PAGE;
  });
  pinned = false;
  for (; list.childElementCount > MOST_SHOWN; live = false) discard(list.lastElementChild);
  update();
}

async function loadNewer() {
  const [mine, last] = [view, lastId()];
  const page = await api.hear({ limit: PAGE, after: last });
  if (mine !== view || last !== lastId()) return;
  keepingPlace(() => {
    list.append(...drawn(page));
    trimTop();
  });
  live = page.length < PAGE;
  draw();
}

export function step(forward) {
  const [at, seen] = [document.activeElement.closest("article"), inSight()];
  const neighbour = forward ? at?.nextElementSibling : at?.previousElementSibling;
  (seen.includes(at) ? neighbour : seen.at(forward ? 0 : -1))?.focus();
}

export function replyToChosen() {
  const chosen = document.activeElement.closest("#messages article") ?? inSight().at(-1);
  if (chosen) emit("replying", chosen.message);
}

for (const [id, load] of [["older", loadOlder], ["newer", loadNewer]]) {
  const label = $(id).textContent;
  const failed = (error) => ($(id).textContent = `That did not load: ${api.causeOf(error)}. Try again`);
  $(id).addEventListener("click", () => load().then(() => ($(id).textContent = label), failed));
}
scroller.addEventListener("scroll", () => {
  const before = pinned;
  notePlace();
  if (pinned !== before) update();
});
new ResizeObserver(() => pinned && update()).observe(scroller);

on("left", () => {
  [recent, floor, unreadAfter] = [[], null, null];
  replace([], false);
  toEnd();
});
on("connected", catchUp);
on("arrived", (messages) => {
  remember(messages);
  timer ||= setTimeout(() => steadily(list, draw), PACE_MS);
});
on("said", async () => {
  const visit = session.visit;
  const latest = await api.hear({ last: PAGE }).catch(() => null); // a bucket's stream may lag
  if (latest && visit === session.visit) catchUp(latest);
});
on("renamed", () => {
  for (const each of list.children) each.classList.toggle("for-me", isForMe(each.message));
});
