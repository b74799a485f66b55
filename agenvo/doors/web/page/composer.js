// The box for speaking.

import { addressees } from "./addressees.js";
import * as api from "./api.js";
import { $, tell } from "./dom.js";
import { draft } from "./draft.js";
import { addresseesOf, excerpt } from "./labels.js";
import { emit, me, on } from "./session.js";

const GONE = "the message that it answered is not in this room, so it is no longer a reply";
const to = addressees($("to"), () => changed());
let answering = null; // {id, label}

function answer(message) {
  answering = message ?? null;
  $("replying").hidden = !answering;
  $("replying-to").textContent = answering ? `Replying to ${answering.label}` : "";
}

// Returns false, and ends the reply, if the room has lost the message that it is to. What may
// have been sent stays as it is, or it would count as another.
async function canAnswer() {
  const asked = answering;
  if (!asked || mayBeSent() || (await api.room(asked.id)).has || asked !== answering) return true;
  answer(null);
  changed();
  return false;
}

const { changed, mayBeSent } = draft($("composer"), {
  read: () => ({ body: $("body").value, to: to.all(), fyi: $("fyi").checked, answering }),
  write(found) {
    $("body").value = found.body ?? "";
    $("fyi").checked = found.fyi ?? false;
    to.set(found.to ?? []);
    answer(found.answering);
  },
  async send(post) {
    if (!(await canAnswer())) throw new api.Refused(409, GONE);
    const fields = { body: $("body").value, to: to.all(), reply_to: answering?.id, fyi: $("fyi").checked };
    await post("messages", fields);
    emit("said");
    return { to: fields.reply_to ? [] : fields.to };
  },
});

function stopReplying() {
  answer(null);
  to.set([]);
  changed();
}

on("entered", async () => {
  if (!(await canAnswer().catch(() => true))) tell($("unsent"), `Your draft is kept, but ${GONE}.`);
});
on("chosen", (speaker) => {
  to.set([...to.all(), speaker]);
  changed();
});
on("replying", (message) => {
  answer({ id: message.id, label: excerpt(message) });
  to.set(message.speaker === me() ? addresseesOf(message) : [message.speaker]);
  changed();
});
$("no-reply").addEventListener("click", stopReplying);
