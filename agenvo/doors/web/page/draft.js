// A form whose content outlives a failed send, a reload and the tab, and is sent only once.

import * as api from "./api.js";
import { check } from "./connection.js";
import { tell } from "./dom.js";
import { keep, kept, me, on, session, whenAnotherTabKeeps } from "./session.js";

// `read` returns what the form holds, and `write` puts that back, or with {} empties it.
// `send(post)` posts it, and returns what the form should hold afterwards.
export function draft(form, { read, write, send }) {
  const [text, submit, note] = ["textarea", "[type=submit]", "[role=alert]"].map((each) => form.querySelector(each));
  let key = api.newKey();
  let safe = true;

  function save() {
    safe = keep(form.id, { ...read(), key });
    if (!safe) tell(note, "This draft is too large for the browser to keep, so leave this tab open.");
  }

  function restore() {
    const found = kept(form.id) ?? {};
    key = found.key ?? api.newKey();
    write(found);
    tell(note, "");
  }

  function problem() {
    if (me()) return "";
    form.querySelector(".speaker").focus();
    return "Give your name first.";
  }

  async function submitted(event) {
    event.preventDefault();
    if (!text.value.trim() || submit.disabled) return;
    tell(note, problem());
    if (!note.hidden) return;
    const visit = session.visit;
    let posted = false;
    const label = submit.textContent;
    submit.disabled = text.readOnly = true;
    const slow = setTimeout(() => (submit.textContent = "Sending…"), 500);
    save();
    try {
      if (!(await check())) return tell(note, "Not sent, since the server now has another room.");
      const after = await send((path, fields) => {
        posted = true;
        return api.post(path, { speaker: me(), ...fields }, key);
      });
      if (visit !== session.visit) return;
      key = api.newKey();
      write(after);
      save();
    } catch (error) {
      const unsure = posted && api.isUnsure(error);
      const outcome = unsure ? "This may not have been sent" : "Not sent";
      tell(note, `${outcome}: ${api.causeOf(error)}. Your draft is kept${unsure ? ", and sending it again makes no second copy" : ""}.`);
    } finally {
      clearTimeout(slow);
      submit.textContent = label;
      submit.disabled = text.readOnly = false;
    }
  }

  form.addEventListener("input", save);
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
  return save;
}
