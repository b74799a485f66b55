// Names and times as elements.

import { element, spelled } from "./dom.js";
import { marked } from "./matches.js";

const HUES = [265, 165, 45, 330, 220, 100, 15, 298, 135, 192];
const hues = new Map();

// Colours are dealt in order of appearance, so that the first few are far apart.
function tinted(made, speaker) {
  if (!hues.has(speaker)) hues.set(speaker, HUES[hues.size % HUES.length]);
  made.style.setProperty("--hue", hues.get(speaker));
  return made;
}

export const name = (speaker, pattern) =>
  tinted(element("bdi", "name", ...marked(spelled(speaker.slice(0, 200)), pattern)), speaker);

export function avatar(speaker) {
  const made = element("span", "avatar", ([...speaker.slice(0, 2)][0] ?? "").toUpperCase());
  made.ariaHidden = "true";
  return tinted(made, speaker);
}

export const excerpt = (message) =>
  spelled(`${message.speaker.slice(0, 80)}: ${message.body.slice(0, 200).trim().split(/[\r\n]/)[0]}`);

export const addresseesOf = (message) => [message.to].flat().filter((each) => each && typeof each === "string");

const short = new Intl.DateTimeFormat([], { timeStyle: "short" });
const long = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
const dayOf = (when) => when.toDateString();

export const clock = (when) => (dayOf(when) === dayOf(new Date()) ? short : long).format(when);

export function time(text) {
  const when = new Date(text);
  if (isNaN(when)) return element("span", "", text.slice(0, 40));
  return Object.assign(element("time", "", clock(when)), { dateTime: text, title: text });
}

export function ago(text) {
  const minutes = Math.floor((Date.now() - new Date(text)) / 60000);
  if (isNaN(minutes)) return "some time ago";
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

// After midnight, what was today needs its date.
let today = dayOf(new Date());
setInterval(() => {
  if (today === dayOf(new Date())) return;
  today = dayOf(new Date());
  for (const each of document.querySelectorAll("time")) each.textContent = clock(new Date(each.dateTime));
}, 1000);
