// Markdown within a block, in one pass: code, emphasis and links. The result is a list of strings
// and of {kind, children, href}. What is not understood, such as HTML, stays as it was written.
//
// People approve commands here, so globs and paths must not lose a character. A backslash therefore
// stays in sight, and marks count only at the edges of words.

const MOST_OPEN = 16; // of each kind, which bounds the nesting
const SPECIAL = /\\[\\`*_~[\]]|`+|\*+|_+|~+|!?\[|\]|<(?:https?:\/\/|mailto:)[^\s<>]+>|\bhttps?:\/\/[^\s<>[\]`"]+/gi;
const TARGET = /\(<?((?:https?:\/\/|mailto:)(?:[^\s()<>]|\([^\s()]{0,500}\)){1,2000})>?(?: "[^"]{0,500}")?\)/iy;
const PUNCTUATION = /[\p{P}\p{S}]/u;

export function inline(text) {
  const parts = [];
  const open = { "*": [], _: [], "~": [], "[": [] };
  const nextRun = backticksOf(text);
  let at = 0;
  for (;;) {
    SPECIAL.lastIndex = at;
    const found = SPECIAL.exec(text);
    parts.push(text.slice(at, found?.index));
    if (!found) return tidy(parts);
    const [mark] = found;
    at = found.index + mark.length;
    if (mark[0] === "\\") {
      parts.push(mark);
    } else if (mark[0] === "`") {
      const end = nextRun(mark.length, at);
      parts.push(end ? { kind: "code", children: [codeText(text.slice(at, end))] } : mark);
      at = end ? end + mark.length : at;
    } else if (mark.endsWith("[")) {
      opens(parts, open["["], { mark });
    } else if (mark === "]") {
      at = closeBracket(parts, open["["], text, at);
    } else if ("*_~".includes(mark[0])) {
      emphasise(parts, open[mark[0]], mark, text[found.index - 1] ?? " ", text[at] ?? " ");
    } else {
      const address = mark[0] === "<" ? mark.slice(1, -1) : withoutEnding(mark);
      parts.push({ kind: "link", href: address, children: [address] });
      if (mark[0] !== "<") parts.push(mark.slice(address.length));
    }
  }
}

// Returns a function that finds the next run of so many backticks, from a place that only grows.
function backticksOf(text) {
  const runs = new Map();
  for (const run of [...text.matchAll(/`+/g)].reverse()) {
    if (!runs.has(run[0].length)) runs.set(run[0].length, []);
    runs.get(run[0].length).push(run.index);
  }
  return (length, from) => {
    const places = runs.get(length) ?? [];
    while (places.at(-1) < from) places.pop();
    return places.at(-1);
  };
}

const codeText = (text) => (text[0] === " " && text.endsWith(" ") && text.trim() ? text.slice(1, -1) : text);

// An address in prose does not take the sentence's punctuation along.
function withoutEnding(address) {
  let surplus = address.split(")").length - address.split("(").length;
  let end = address.length;
  while (".,:;!?'*_~".includes(address[end - 1]) || (address[end - 1] === ")" && surplus-- > 0)) end--;
  return address.slice(0, end);
}

function opens(parts, stack, opener) {
  opener.place = parts.push(opener) - 1;
  if (stack.push(opener) > MOST_OPEN) stack.shift();
}

// Drops the openers that have ended up inside something else.
function pending(parts, stack) {
  while (stack.length && parts[stack.at(-1).place] !== stack.at(-1)) stack.pop();
  return stack;
}

function closeBracket(parts, stack, text, at) {
  const opener = pending(parts, stack).pop();
  TARGET.lastIndex = at;
  const target = opener && TARGET.exec(text);
  if (!target) {
    parts.push("]");
    return at;
  }
  const label = tidy(parts.splice(opener.place).slice(1));
  parts.push({ kind: "link", href: target[1], children: label.length ? label : [target[1]] });
  return at + target[0].length;
}

function emphasise(parts, stack, mark, before, after) {
  const leans = (toward, away) =>
    /\S/.test(toward) && (!PUNCTUATION.test(toward) || /\s/.test(away) || PUNCTUATION.test(away));
  const [left, right] = [leans(after, before), leans(before, after)];
  const fits = mark[0] === "~" ? mark.length === 2 : mark.length <= 3;
  const ofPath = /[./]/.test(after) && (mark.length === 1 || after === "/");
  const canOpen = fits && left && !/[\w/.=)\]]/.test(before) && !ofPath;
  const canClose = fits && right && !/[A-Za-z0-9]/.test(after) && !(mark.length === 1 && before === "/");
  const own = { mark };
  const pairs = (opener) => parts[opener.place] === opener;
  for (let opener; canClose && own.mark && (opener = pending(parts, stack).findLast(pairs)); ) {
    const count = Math.min(opener.mark.length, own.mark.length, 2);
    const isName = mark === "__" && opener.place === parts.length - 2 && /^\w+$/.test(parts.at(-1));
    if (isName) {
      stack.pop();
      return parts.push(mark); // such as __init__
    }
    const kind = mark[0] === "~" ? "del" : ["em", "strong"][count - 1];
    const children = tidy(parts.splice(opener.place + 1));
    [opener.mark, own.mark] = [opener.mark.slice(count), own.mark.slice(count)];
    if (!opener.mark) parts.pop();
    parts.push({ kind, children });
  }
  if (own.mark && canOpen) opens(parts, stack, own);
  else parts.push(own.mark);
}

// Turns the marks that were never closed into text, and joins what is adjacent.
function tidy(parts) {
  const joined = [];
  for (const part of parts.map((each) => each.mark ?? each)) {
    if (typeof part === "string" && typeof joined.at(-1) === "string") joined.push(joined.pop() + part);
    else if (part) joined.push(part);
  }
  return joined;
}
