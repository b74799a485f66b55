// The tasks, by state. A person can add one, and release or drop any that the token allows.

import { addressees } from "./addressees.js";
import * as api from "./api.js";
import { $, button, element, link, reconcile, spelled, tell } from "./dom.js";
import { draft } from "./draft.js";
import { clock, name } from "./labels.js";
import { linkTo } from "./message.js";
import { refreshing } from "./refresh.js";
import { me, on, session } from "./session.js";

const COLUMNS = ["ready", "held", "blocked", "done"];
const DOUBLE_CLICK_MS = 500;
const SURE_MS = 5000;
let latest = {};

const mayEnd = (task) => !task.hold || session.grant?.speaker === null || [task.holder, task.added_by].includes(me());

// The first click only asks, since an agent may lose its work.
function action(label, task) {
  const key = api.newKey();
  let [timer, asked] = [0, -Infinity];
  const made = button("act", clicked, label);
  const calm = () => {
    clearTimeout(timer);
    [timer, made.textContent] = [0, label];
  };
  async function clicked() {
    if (performance.now() - asked < DOUBLE_CLICK_MS) return; // a double click is no answer
    tell($("board-trouble"), me() ? "" : "Give your name first.");
    if (!me()) return $("adder").querySelector(".speaker").focus();
    if (!timer) {
      [timer, asked, made.textContent] = [setTimeout(calm, SURE_MS), performance.now(), `${label} it?`];
      return;
    }
    calm();
    $("tasks").focus({ preventScroll: true });
    const force = Boolean(task.hold) && task.holder !== me();
    const fields = { speaker: me(), id: task.id, force, ...(label === "Release" && { hold: task.hold }) };
    await api.post(`tasks/${label.toLowerCase()}`, fields, key).catch((error) => {
      tell($("board-trouble"), `${label} ${api.isUnsure(error) ? "may have failed" : "failed"}: ${api.causeOf(error)}.`);
    });
    refresh();
  }
  return made;
}

function facts(task) {
  const lines = [];
  const add = (...parts) => lines.push(element("p", "", ...parts));
  const names = (speakers) => speakers.slice(0, 8).flatMap((each, at) => [at ? ", " : "", name(each)]);
  if (task.state === "held") add("Held by ", name(task.holder), task.lapsed ? ", whose lease has run out" : "");
  if (task.state === "done") add("Done by ", name(task.holder));
  if (task.state === "dropped") add("Dropped");
  if (task.to && !task.holder) add("For ", ...names(task.to));
  for (const need of task.waits_for) {
    add("Waits for ", link("", linkTo(need.id), need.title), need.state === "dropped" ? ", which was dropped" : "");
  }
  if (task.reason && !task.waits_for.length) {
    add(task.reason.startsWith("it starts") ? `Starts at ${clock(new Date(task.at))}` : `Blocked: ${task.reason}`);
  }
  if (task.paths.length) add(element("code", "", spelled(task.paths.slice(0, 8).join(" "))));
  if (task.failures) add(`Failed tries: ${task.failures}`);
  return lines;
}

function card(task) {
  const foot = element("footer", "", element("code", "", task.id.slice(-8)));
  if (task.hold && mayEnd(task)) foot.append(action("Release", task));
  if (!["done", "dropped"].includes(task.state) && mayEnd(task)) foot.append(action("Drop", task));
  return element("li", task.state, link("title", linkTo(task.id), task.title), ...facts(task), foot);
}

function show(board) {
  latest = board;
  const unfinished = COLUMNS.slice(0, 3).map((state) => board[state] ?? { total: 0, tasks: [] });
  for (const state of COLUMNS) {
    const { total, tasks } = board[state] ?? { total: 0, tasks: [] };
    const column = $(`tasks-${state}`);
    reconcile(column.querySelector("ul"), tasks, (task) => JSON.stringify([task, mayEnd(task)]), card);
    column.querySelector(".count").textContent = total.toLocaleString();
    tell(column.querySelector(".note"), total > tasks.length ? `And ${(total - tasks.length).toLocaleString()} more.` : "");
  }
  const count = unfinished.reduce((sum, each) => sum + each.total, 0);
  tell($("tasks-count"), count ? count.toLocaleString() : "");
  const choices = [{ id: "", title: "nothing" }, ...unfinished.flatMap((each) => each.tasks)];
  // A choice stays, even if that task has ended meanwhile.
  if (needs && !choices.some((each) => each.id === needs.id)) choices.push(needs);
  choices.sort((a, b) => (a.id < b.id ? -1 : 1));
  reconcile($("needs"), choices, (each) => each.id, (each) => new Option(each.title, each.id));
  $("needs").value = needs?.id ?? "";
}

const refresh = refreshing(() => api.ask("board"), show, 5000);
const to = addressees($("task-to"), () => changed());
let needs = null; // {id, title}

$("needs").addEventListener("input", ({ target }) => {
  needs = target.value ? { id: target.value, title: target.selectedOptions[0].text } : null;
});
const { changed } = draft($("adder"), {
  read: () => ({ text: $("task-text").value, to: to.all(), needs }),
  write(found) {
    $("task-text").value = found.text ?? "";
    to.set(found.to ?? []);
    needs = found.needs ?? null;
    show(latest);
  },
  async send(post) {
    await post("tasks", { text: $("task-text").value, to: to.all(), needs: needs ? [needs.id] : [] });
    refresh();
    return {};
  },
});

on("arrived", (messages) => messages.some((each) => each.task) && refresh());
on("left", () => show({}));
