// A form whose content outlives a failed send, a reload and the tab, and is sent only once.

import * as api from "./api.js";
import { check } from "./connection.js";
import { tell } from "./dom.js";
import { keep, kept, me, on, session, whenAnotherTabKeeps } from "./session.js";

// `read` returns what the form holds, and `write` puts that back, or with {} empties it.
// `send(post)` posts it, and returns what the form should hold afterwards. The caller calls
// `changed` after each change that fires no input event.
export function draft(form, { read, write, send }) {
  const [text, submit, note] = ["textarea", "[type=submit]", "[role=alert]"].map((each) => form.querySelector(each));
  let key = api.newKey(); // new at each change, so that the same words can be meant twice
  let triedAs = ""; // the name under which it may have been stored
  let safe = true;

  function save() {
    safe = keep(form.id, { ...read(), key, triedAs });
    if (!safe) tell(note, "This draft is too large for the browser to keep, so leave this tab open.");
  }

  function changed() {
    [key, triedAs] = [api.newKey(), ""];
    tell(note, "");
    save();
  }

  function restore() {
    const found = kept(form.id) ?? {};
    [key, triedAs] = [found.key ?? api.newKey(), found.triedAs ?? ""];
    write(found);
    tell(note, triedAs && `This may have been sent, as ${triedAs}. Sending it again within a day makes no second copy.`);
  }

  function problem() {
    if (triedAs || me()) return "";
    form.querySelector(".speaker").focus();
    return "Give your name first.";
  }

  async function submitted(event) {
    event.preventDefault();
    if (!text.value.trim() || submit.disabled) return;
    tell(note, problem());
    if (!note.hidden) return;
    const [visit, earlier] = [session.visit, triedAs];
    let posted = ""; // with this key
    const label = submit.textContent;
    submit.disabled = text.readOnly = true;
    const slow = setTimeout(() => (submit.textContent = "Sending…"), 500);
    try {
      if (!(await check())) return tell(note, "Not sent, since the server now has another room.");
      const after = await send((path, fields) => {
        [posted, triedAs] = [key, triedAs || me()];
        save();
        return api.post(path, { speaker: triedAs, ...fields }, key);
      });
      if (visit !== session.visit || key !== posted) return; // another tab has begun a new draft
      write(after);
      changed();
      if (earlier) tell(note, "Sent. This and the earlier try count as one.");
    } catch (error) {
      const unsure = earlier || (posted && api.isUnsure(error));
      if (!unsure && key === posted) changed();
      const outcome = unsure ? "This may not have been sent" : "Not sent";
      tell(note, `${outcome}: ${api.causeOf(error)}. Your draft is kept${unsure ? ", and sending it again makes no second copy" : ""}.`);
    } finally {
      clearTimeout(slow);
      submit.textContent = label;
      submit.disabled = text.readOnly = false;
    }
  }

  form.addEventListener("input", ({ target }) => target.matches(".speaker") || changed());
  form.addEventListener("submit", submitted);
  text.addEventListener("keydown", (event) => {
    // A phone's keyboard has no Shift+Enter, so there Enter adds a line.
    const sends = event.ctrlKey || event.metaKey || !(event.shiftKey || matchMedia("(pointer: coarse)").matches);
    if (event.key !== "Enter" || event.isComposing || !sends) return;
    event.preventDefault();
    form.requestSubmit();
  });
  addEventListener("beforeunload", (event) => safe || event.preventDefault());
  on("left", () => write({}));
  on("entered", restore);
  whenAnotherTabKeeps(() => form.id, restore);
  return { changed, mayBeSent: () => Boolean(triedAs) };
}
