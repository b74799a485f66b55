// The box for speaking. The draft outlives a failed send, and a reload.

import * as api from "./api.js";
import { $, excerpt } from "./render.js";

const offered = new Set([""]);
let answering = null;

// A token for one name fixes the name, and one that is read-only leaves nothing to write in.
export function allow({ speaker, read_only }) {
  $("speaker").readOnly = speaker !== null;
  if (speaker !== null) $("speaker").value = speaker;
  $("composer").hidden = read_only;
}

export function offer(speaker) {
  if (offered.has(speaker)) return;
  offered.add(speaker);
  $("to").append(new Option(speaker.slice(0, 80), speaker));
}

export function address(speaker, focus = false) {
  offer(speaker);
  $("to").value = speaker;
  if (focus) $("body").focus();
}

export function replyTo(message) {
  answering = message;
  $("replying").hidden = !message;
  $("replying-to").textContent = message ? `Replying to ${excerpt(message)}` : "";
  address(message && message.speaker !== $("speaker").value ? message.speaker : "", true);
}

function keepDraft() {
  try {
    sessionStorage.setItem("draft", $("body").value);
    localStorage.setItem("speaker", $("speaker").value);
  } catch {
    // Too large to store; it is still in the box.
  }
}

async function send(event) {
  event.preventDefault();
  const body = $("body").value;
  if (!body.trim() || $("send").disabled) return;
  $("send").disabled = $("body").readOnly = $("unsent").hidden = true;
  try {
    const to = $("to").value ? [$("to").value] : [];
    await api.say({ speaker: $("speaker").value, body, to, reply_to: answering?.id, fyi: $("fyi").checked });
    $("body").value = "";
    $("fyi").checked = false;
    if (answering) replyTo(null);
    keepDraft();
    $("composer").dispatchEvent(new Event("said"));
  } catch (error) {
    const cause = error instanceof api.Refused ? error.message : "the server did not answer";
    $("unsent").textContent = `Not sent: ${cause}. Your draft is kept.`;
    $("unsent").hidden = false;
  } finally {
    $("send").disabled = $("body").readOnly = false;
  }
}

$("body").value = sessionStorage.getItem("draft") ?? "";
$("speaker").value = localStorage.getItem("speaker") ?? "";
$("composer").addEventListener("input", keepDraft);
$("composer").addEventListener("submit", send);
$("no-reply").addEventListener("click", () => replyTo(null));
$("body").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("composer").requestSubmit();
  } else if (event.key === "Escape") {
    if (answering) replyTo(null);
    else $("scroller").focus();
  }
});
