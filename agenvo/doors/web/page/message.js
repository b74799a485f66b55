// One message as an element.

import * as api from "./api.js";
import { body } from "./body.js";
import { button, copyButton, element, link } from "./dom.js";
import { addresseesOf, avatar, excerpt, name, time } from "./labels.js";
import { emit, me } from "./session.js";

const MOST_NAMED = 20;

export const linkTo = (id, search) => `#${new URLSearchParams({ message: id, ...(search && { search }) })}`;

export const isForMe = (message) => message.speaker !== me() && addresseesOf(message).includes(me());

// Returns who speaks, to whom, and when. `label` makes a name's element.
export function heading(message, label, pattern) {
  const all = addresseesOf(message);
  const to = all.filter((each, at) => at < MOST_NAMED || pattern?.test(each)).slice(0, 2 * MOST_NAMED);
  const made = element("header", "", label(message.speaker));
  if (to.length) made.append("to", ...to.map(label), all.length > to.length ? "…" : "");
  return made;
}

// A quote of a message that is not at hand asks for its text once it comes into sight.
const unknownQuotes = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    unknownQuotes.unobserve(target);
    const show = ([found]) => (target.textContent = `↳ ${found ? excerpt(found) : "a message that is gone"}`);
    api.hear({ id: target.dataset.id }).then(show, () => {});
  }
});

function quote(id, known) {
  const made = link("quote", linkTo(id), `↳ ${known ? excerpt(known) : "an earlier message"}`);
  made.dataset.id = id;
  if (!known) unknownQuotes.observe(made);
  return made;
}

// `answered` is the message that it replies to, if that is at hand.
export function article(message, answered, pattern, resized) {
  const label = (speaker) => button("who", () => emit("chosen", speaker), name(speaker, pattern));
  const head = heading(message, label, pattern);
  head.append(link("own", linkTo(message.id), time(message.created_at)));
  const action = typeof message.task?.do === "string" ? message.task.do : "";
  if (action) head.append(link("tag", "#tasks", "task"));
  if (message.fyi === true) head.append(element("span", "tag", "fyi"));
  const reply = button("reply", () => emit("replying", message), "Reply");
  const raw = button("", toggleRaw, "Raw");
  head.append(element("span", "actions", raw, copyButton("", () => message.body), reply));

  function toggleRaw() {
    raw.ariaPressed = String(raw.ariaPressed !== "true");
    for (const each of made.querySelectorAll(".body, .folds")) each.remove();
    made.append(...body(message.body, pattern, resized, raw.ariaPressed === "true"));
    resized();
  }

  const made = element("article", "", avatar(message.speaker), head);
  made.classList.toggle("fyi", message.fyi === true);
  made.classList.toggle("for-me", isForMe(message));
  if (typeof message.reply_to === "string" && message.reply_to) made.append(quote(message.reply_to, answered));
  made.append(...body(message.body, pattern, resized));
  return Object.assign(made, { id: message.id, tabIndex: -1, message });
}

export function discard(made) {
  for (const each of made.querySelectorAll(".quote")) unknownQuotes.unobserve(each);
  made.remove();
}
