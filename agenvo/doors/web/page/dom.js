// Making and updating elements. Text only ever goes into text nodes, so it can't become markup.

const OVERRIDES = /[\u202d\u202e]/g; // no language needs these, so they act nowhere
const UNSEEN = /(?![\t\n])[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029\u2800]/gu;
const JOINING = /[\u200c\u200d\p{Variation_Selector}]/u;

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  return filled(tag, className, children);
}

// For lists that may be too long to be arguments.
export function filled(tag, className, children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children) made.append(typeof child === "string" ? child.replace(OVERRIDES, spell) : child);
  return made;
}

const spell = (character) => `\\u${character.codePointAt(0).toString(16).padStart(4, "0")}`;

// Spells out what can't be seen, or would reorder the text. Joiners and variation selectors stay
// where emoji and other scripts need them: after a character beyond ASCII, and in a keycap.
export const spelled = (text) =>
  text.replace(UNSEEN, (found, at) => {
    const needed = JOINING.test(found) && (text.charCodeAt(at - 1) > 127 || text[at + 1] === "\u20e3");
    return needed || text.startsWith("\r\n", at) ? found : spell(found);
  });

export function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}

export function link(className, href, ...children) {
  return Object.assign(element("a", className, ...children), { href });
}

// Shows a line, or hides its element if there is none.
export function tell(target, text) {
  if (target.textContent !== text) target.textContent = text;
  target.hidden = !text;
}

// Nothing may move or be replaced between a press and its release, or the click would be lost.
let pressed = false;
const postponed = new Map();
addEventListener("pointerdown", (event) => (pressed = event.button === 0), true);
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(end, () => setTimeout(release));
}

function release() {
  pressed = false;
  const changes = [...postponed.values()];
  postponed.clear();
  for (const change of changes) change();
}

// Makes a change now, or after the release. Of those with one key, only the latest is made.
export function steadily(key, change) {
  if (pressed) postponed.set(key, change);
  else change();
}

// Gives a list one child for each item. `make` returns a child, which has a method `show(item)`.
export function reconcile(list, items, keyOf, make) {
  steadily(list, () => {
    const wanted = new Set(items.map(keyOf));
    for (const child of [...list.children]) if (!wanted.has(child.key)) child.remove();
    const known = new Map([...list.children].map((child) => [child.key, child]));
    let next = list.firstElementChild;
    for (const item of items) {
      const child = known.get(keyOf(item)) ?? Object.assign(make(item), { key: keyOf(item) });
      child.show?.(item);
      if (child === next) next = next.nextElementSibling;
      else list.insertBefore(child, next);
    }
  });
}

export function copyButton(className, textOf) {
  const made = button(className, copy, "Copy");
  async function copy() {
    made.textContent = (await toClipboard(textOf()).catch(() => false)) ? "Copied" : "Not copied";
    setTimeout(() => (made.textContent = "Copy"), 1500);
  }
  return made;
}

async function toClipboard(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true);
  // Over plain HTTP from another host there is only the older way.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const done = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return done;
}
