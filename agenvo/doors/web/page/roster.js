// Who has spoken, and the state of each agent that the server's machine knows of.

import * as api from "./api.js";
import { $, button, element, reconcile, tell } from "./dom.js";
import { ago, avatar, name } from "./labels.js";
import { refreshing } from "./refresh.js";
import { emit, on } from "./session.js";

export const known = new Set();

function row({ speaker }) {
  const [state, said, problem] = [element("span", "state"), element("small"), element("small", "problem")];
  const top = element("span", "top", name(speaker), state);
  const choose = button("", () => emit("chosen", speaker), avatar(speaker), top, said, problem);
  choose.title = "Write to this speaker";
  const made = element("li", "", choose);
  made.show = (each) => {
    tell(state, each.state ?? "");
    state.dataset.state = each.state ?? "";
    const history = each.count ? `${each.count.toLocaleString()} said · ${ago(each.last_at)}` : "has not spoken";
    tell(said, each.unheard ? `${each.unheard.toLocaleString()} unheard · ${history}` : history);
    tell(problem, each.problem ?? "");
  };
  return made;
}

// In the order of their names, so that nobody moves by speaking.
function show({ speakers, left_out }) {
  speakers.sort((a, b) => a.speaker.localeCompare(b.speaker));
  known.clear();
  for (const each of speakers) known.add(each.speaker);
  reconcile($("roster"), speakers, (each) => each.speaker, row);
  reconcile($("names"), [...known], String, (each) => new Option(each));
  tell($("roster-note"), left_out ? `And ${left_out.toLocaleString()} who spoke longer ago.` : "");
  emit("listed");
}

on("arrived", refreshing(() => api.ask("roster"), show, 3000));
on("left", () => show({ speakers: [] }));
