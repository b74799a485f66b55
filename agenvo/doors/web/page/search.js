// The list of a search's hits, newest first. Each leads to its place in the conversation.

import * as api from "./api.js";
import { $, link, reconcile, tell } from "./dom.js";
import { addresseesOf, name, time } from "./labels.js";
import { patternFor, snippet } from "./matches.js";
import { heading, linkTo } from "./message.js";
import { on } from "./session.js";

const PAGE = 40;
const MOST_ARRIVALS = 400;
let [text, pattern, hits, complete] = ["", null, [], false];
let request = new AbortController();

function hit(message) {
  const head = heading(message, (speaker) => name(speaker, pattern), pattern);
  head.append(time(message.created_at));
  return link("hit", linkTo(message.id, text), head, snippet(message.body, pattern));
}

function draw(note = "") {
  reconcile($("hits"), hits, (each) => `${each.id} ${text}`, hit);
  tell($("no-hits"), note || (complete && !hits.length ? "No message matches." : ""));
}

function add(messages) {
  const byId = new Map([...hits, ...messages].map((each) => [each.id, each]));
  hits = [...byId.values()].sort((a, b) => (a.id < b.id ? 1 : -1));
}

async function load(before) {
  request.abort();
  const { signal } = (request = new AbortController());
  $("more-hits").hidden = true;
  draw("Searching…");
  try {
    const page = await api.hear({ search: text, last: PAGE, before }, { signal });
    if (!before) hits = hits.filter((each) => each.id >= (page[0]?.id ?? ""));
    add(page);
    complete = true;
    $("more-hits").hidden = page.length < PAGE;
    draw();
  } catch (error) {
    if (signal.aborted) return;
    $("more-hits").hidden = false;
    draw(`The search failed: ${api.causeOf(error)}.`);
  }
}

export function open(wanted) {
  if (wanted === text) return;
  [text, pattern, hits, complete] = [wanted, patternFor(wanted), [], false];
  request.abort();
  if (text) load();
  else draw();
}

export function step(forward) {
  const at = document.activeElement.closest(".hit");
  (at ? (forward ? at.nextElementSibling : at.previousElementSibling) : $("hits").firstElementChild)?.focus();
}

$("more-hits").addEventListener("click", () => load(complete ? hits.at(-1)?.id : undefined));
on("left", () => open(""));
on("connected", () => text && !$("results").hidden && load());
on("arrived", (messages) => {
  const matches = (each) => [each.speaker, ...addresseesOf(each), each.body].some((part) => pattern.test(part));
  const found = text ? messages.filter(matches) : [];
  if (!found.length) return;
  const most = Math.max(hits.length, MOST_ARRIVALS);
  add(found);
  if (hits.splice(most).length) $("more-hits").hidden = false;
  draw();
});
