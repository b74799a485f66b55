// Which room is open, who we are in it, and what this browser keeps of it.
//
// The page's parts listen for these events:
//   left       the room is locked, or is another: forget all of it
//   entered    a room is open
//   connected  the server answers, perhaps after a gap; the detail is the latest messages
//   arrived    the detail is the messages that follow on those
//   renamed    our name has changed
//   said       we have sent a message
//   listed     the roster has been renewed
//   chosen     the detail is a name to write to
//   sought     the detail is the id of a message to open
//   replying   the detail is a message to answer

const events = new EventTarget();
const fields = [...document.querySelectorAll("input.speaker")];

export const on = (kind, act) => events.addEventListener(kind, (event) => act(event.detail));
export const emit = (kind, detail) => events.dispatchEvent(new CustomEvent(kind, { detail }));

// `visit` counts the rooms, so that a late answer about an earlier one can be dropped.
export const session = { room: null, grant: null, visit: 0 };

export function leave() {
  Object.assign(session, { room: null, grant: null, visit: session.visit + 1 });
  document.body.dataset.open = "";
  emit("left");
}

export function enter(room, grant) {
  Object.assign(session, { room, grant });
  document.body.dataset.open = grant.read_only ? "to read" : "to write";
  for (const field of fields) {
    field.value = grant.speaker ?? sessionStorage.getItem("speaker") ?? localStorage.getItem("speaker") ?? "";
    field.readOnly = grant.speaker !== null;
  }
  if (grant.speaker === null && me()) sessionStorage.setItem("speaker", me());
  emit("entered");
}

// A name has no blank or invisible characters at its ends, which would make it another.
export const tidyName = (text) => text.slice(0, 1000).replace(/^[\s\p{C}]+|[\s\p{Cc}\u200b-\u200f\u2060]+$/gu, "");

export const me = () => session.grant?.speaker ?? tidyName(fields[0].value);

for (const field of fields) {
  field.addEventListener("input", () => {
    for (const other of fields) if (other !== field) other.value = field.value;
    for (const storage of [sessionStorage, localStorage]) storage.setItem("speaker", me());
    emit("renamed");
  });
}

const keyOf = (what) => JSON.stringify([what, location.pathname, session.room, session.grant?.speaker]);

export function kept(what) {
  try {
    return JSON.parse(localStorage.getItem(keyOf(what)));
  } catch {
    return null;
  }
}

// Returns false if the browser has no space for it.
export function keep(what, value) {
  try {
    if (session.room !== null) localStorage.setItem(keyOf(what), JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

// `what` returns the name under which it is kept now.
export function whenAnotherTabKeeps(what, act) {
  addEventListener("storage", (event) => session.room !== null && event.key === keyOf(what()) && act());
}
