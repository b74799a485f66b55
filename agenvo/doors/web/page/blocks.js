// Markdown's blocks, as plain objects. Each level of nesting passes over its lines once.
//
// It follows CommonMark, but for habits of chat: a line that is not marked or indented ends a quote
// or a list, a nested list may be indented too little, and a diff or traceback needs no fence.

const DEEPEST = 12;
const FENCE = /^(`{3,}(?!`)(?=[^`]*$)|~{3,})(.*)/s;
const MARKER = /^([-*+]|\d{1,9}[.)])(?:[ \t]|\r?$)/;
const HEADING = /^(#{1,6})[ \t]/;
const HUNK = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/;
const DIFF_HEAD = /^(diff -|index \w|(new|deleted) file|(old|new) mode|similarity|rename (from|to)|Binary files|@@|\\ )/;

export const parse = (text) => blocks(text.split("\n"), 0);

// Returns how wide the line's indentation is, up to `most`, and what follows it.
function indented(line, most = Infinity) {
  let [width, at] = [0, 0];
  for (; width < most && (line[at] === " " || line[at] === "\t"); at++) {
    width += line[at] === " " ? 1 : 4 - (width % 4);
  }
  return [width, line.slice(at)];
}

const isBlank = (line) => !/\S/.test(line);
const isRule = (rest) => rest.length < 200 && /^([-*_])(?:[ \t]*\1){2,}$/.test(rest.trimEnd());
const closes = (fence, line) => line.trim().startsWith(fence) && /^(`+|~+)$/.test(line.trim());
const startsFile = (lines, at) => lines[at].startsWith("--- ") && lines[at + 1]?.startsWith("+++ ");
const startsDiff = (lines, at) => /^(diff --git |@@ -\d)/.test(lines[at]) || startsFile(lines, at);

function blocks(lines, depth) {
  const found = [];
  for (let at = 0; at < lines.length; ) {
    if (isBlank(lines[at])) {
      at++;
    } else {
      const [block, end] = readerFor(lines, at, depth)(lines, at, depth);
      found.push(block);
      at = end;
    }
  }
  return found;
}

// Each reader returns its block, and the line after it.
function readerFor(lines, at, depth) {
  const [width, rest] = indented(lines[at], 4);
  if (width >= 4) return indentedCode;
  if (FENCE.test(rest)) return fenced;
  if (startsDiff(lines, at)) return diff;
  if (rest.startsWith("Traceback (most recent call last):")) return traceback;
  if (HEADING.test(rest)) return heading;
  if (isRule(rest)) return rule;
  if (depth < DEEPEST && rest[0] === ">") return quote;
  if (depth < DEEPEST && MARKER.test(rest)) return list;
  return alignments(lines, at) ? table : paragraph;
}

function code(lines, language) {
  const isDiff = /^(diff|patch)$/.test(language) || (lines.length > 0 && startsDiff(lines, 0));
  const text = lines.join("\n");
  const caption = /^[\w+#-]{0,20}$/.test(language) ? "" : language; // it may name a file
  // A patch without its last line break is no patch.
  return { kind: "code", lines, isDiff, caption, text: isDiff ? `${text}\n` : text.replace(/\r$/, "") };
}

function fenced(lines, at) {
  const [width, rest] = indented(lines[at]);
  const [, fence, info] = FENCE.exec(rest);
  let end = at + 1;
  while (end < lines.length && !(closes(fence, lines[end]) && indented(lines[end])[0] < width + 4)) end++;
  const inside = lines.slice(at + 1, end).map((line) => indented(line, width)[1]);
  return [code(inside, info.trim()), end + 1];
}

function indentedCode(lines, at) {
  let end = at;
  while (end < lines.length && (isBlank(lines[end]) || indented(lines[end], 4)[0] >= 4)) end++;
  while (isBlank(lines[end - 1])) end--;
  return [code(lines.slice(at, end).map((line) => indented(line, 4)[1]), ""), end];
}

// A hunk's counts tell where it ends. Models miscount, so what is plainly a change counts too.
function diff(lines, at) {
  let [end, old, now] = [at, 0, 0];
  const isChange = (line) => /^[-+]/.test(line) && !/^[-+] \S/.test(line) && !isRule(line);
  for (; end < lines.length; end++) {
    const line = lines[end];
    const hunk = HUNK.exec(line);
    const next = lines[end + 1] ?? "";
    const stripped = isBlank(line) && old > 0 && now > 0 && (isChange(next) || /^( |@@)/.test(next));
    if (hunk) {
      [old, now] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    } else if (stripped || (old > 0 && now > 0 && line[0] === " ")) {
      [old, now] = [old - 1, now - 1];
    } else if (old > 0 && line[0] === "-") {
      old--;
    } else if (now > 0 && line[0] === "+") {
      now--;
    } else if (startsFile(lines, end)) {
      end++;
    } else if (!DIFF_HEAD.test(line) && !isChange(line) && !/^ +\S/.test(line)) {
      break;
    }
  }
  return [code(lines.slice(at, end), "diff"), end];
}

// Its last line, which names the error, is the first that is not indented.
function traceback(lines, at) {
  let end = at + 1;
  while (end < lines.length && /^[ \t]+\S/.test(lines[end])) end++;
  if (end < lines.length && !isBlank(lines[end])) end++;
  return [code(lines.slice(at, end), ""), end];
}

function heading(lines, at) {
  const rest = lines[at].trim();
  const level = /^#+/.exec(rest)[0].length;
  return [{ kind: "heading", level, text: rest.slice(level).replace(/ #+$/, "").trim() }, at + 1];
}

const rule = (lines, at) => [{ kind: "rule" }, at + 1];

function quote(lines, at, depth) {
  let end = at;
  while (end < lines.length && /^ {0,3}>/.test(lines[end])) end++;
  const inside = lines.slice(at, end).map((line) => line.replace(/^ {0,3}> ?/, ""));
  return [{ kind: "quote", blocks: blocks(inside, depth + 1) }, end];
}

function list(lines, at, depth) {
  const markerAt = (place) => {
    const [width, rest] = indented(lines[place] ?? "", 4);
    return width < 4 && !isRule(rest) ? MARKER.exec(rest)?.[1] : undefined;
  };
  const first = markerAt(at);
  const items = [];
  let end = at;
  for (let marker; (marker = markerAt(end))?.at(-1) === first.at(-1); ) {
    const inside = itemLines(lines, end, marker);
    items.push(blocks(inside, depth + 1));
    end += inside.length;
  }
  return [{ kind: "list", start: /\d/.test(first) ? parseInt(first) : null, items }, end];
}

function itemLines(lines, at, marker) {
  const [width, rest] = indented(lines[at]);
  const [gap] = indented(rest.slice(marker.length), 5);
  const space = gap > 4 || !gap ? 1 : gap;
  const inside = [indented(rest.slice(marker.length), space)[1]];
  const fenceIn = (line) => FENCE.exec(line.trimStart().replace(/^(?:(?:[-*+]|\d{1,9}[.)]) +){1,9}/, ""))?.[1];
  let fence = fenceIn(inside[0]);
  for (let end = at + 1; end < lines.length; end++) {
    const line = lines[end];
    if (!fence && !isBlank(line) && indented(line, width + 2)[0] < width + 2) break;
    inside.push(indented(line, width + marker.length + space)[1]);
    if (!fence) fence = fenceIn(line);
    else if (closes(fence, line)) fence = undefined;
  }
  return inside;
}

function cells(line) {
  const parts = [""];
  for (const [piece] of line.trim().matchAll(/\\\||`[^`]*`|[^`|\\]+|./gs)) {
    if (piece === "|") parts.push("");
    else parts.push(parts.pop() + piece);
  }
  if (parts[0] === "") parts.shift();
  if (parts.at(-1) === "") parts.pop();
  return parts.map((part) => part.trim().replaceAll("\\|", "|"));
}

// Returns how each column is aligned, if a table starts here.
function alignments(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return null;
  const marks = cells(lines[at + 1]);
  if (!marks.length || !marks.every((mark) => /^:?-+:?$/.test(mark))) return null;
  if (marks.length !== cells(lines[at]).length) return null;
  return marks.map((mark) => (mark.endsWith(":") ? (mark[0] === ":" ? "center" : "end") : ""));
}

function table(lines, at) {
  let end = at + 2;
  while (end < lines.length && lines[end].includes("|")) end++;
  const rows = lines.slice(at + 2, end).map(cells);
  return [{ kind: "table", aligned: alignments(lines, at), head: cells(lines[at]), rows }, end];
}

function paragraph(lines, at, depth) {
  const text = (end) => lines.slice(at, end).map((line) => line.trimEnd()).join("\n").trimStart();
  let end = at + 1;
  for (; end < lines.length && !isBlank(lines[end]); end++) {
    if (end === at + 1 && /^(={3,}|-{3,})\r?$/.test(lines[end]) && !startsFile(lines, end)) {
      return [{ kind: "heading", level: lines[end][0] === "=" ? 1 : 2, text: text(end) }, end + 1];
    }
    const next = readerFor(lines, end, depth);
    // A sentence may have a line that begins with a year.
    const isProse = next === list && /^ *\d{3}/.test(lines[end]);
    if (next !== paragraph && next !== indentedCode && !isProse) break;
  }
  return [{ kind: "paragraph", text: text(end) }, end];
}
