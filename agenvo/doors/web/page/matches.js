// Finding a search's text as the server does, and marking it.

import { element } from "./dom.js";

const MOST_MARKS = 2000;
const AROUND = 120; // characters on each side of a match

// Returns null for no search.
export function patternFor(search) {
  const escaped = search.toLowerCase().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return search ? new RegExp(`(${escaped.replace(/ss|ß/g, "(?:ss|ß)")})`, "iu") : null;
}

export function marked(text, pattern) {
  const parts = pattern ? text.split(pattern, MOST_MARKS) : [text];
  parts.push(text.slice(parts.reduce((length, part) => length + part.length, 0)));
  return parts.map((part, index) => (index % 2 && index < parts.length - 1 ? element("mark", "", part) : part));
}

// Returns the text around the first match, or else its beginning.
export function snippet(text, pattern) {
  const found = pattern?.exec(text) ?? { index: 0, 0: "" };
  const start = Math.max(0, found.index - AROUND);
  const end = found.index + found[0].length + AROUND;
  const part = `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
  return element("p", "snippet", ...marked(part, pattern));
}
