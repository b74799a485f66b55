// A field for any number of names, which need not have spoken yet.

import { button, element, reconcile } from "./dom.js";
import { name } from "./labels.js";
import { known } from "./roster.js";
import { on, tidyName } from "./session.js";

// `changed` is called when the person changes it.
export function addressees(box, changed) {
  const [chips, input] = [box.querySelector(".chips"), box.querySelector("input")];
  const usual = input.placeholder;
  let chosen = [];

  function chip(speaker) {
    const remove = button("", () => change(chosen.filter((each) => each !== speaker)), "×");
    remove.ariaLabel = `Remove ${speaker}`;
    const made = element("span", "chip", name(speaker), remove);
    made.show = () => {
      made.classList.toggle("unknown", !known.has(speaker));
      made.title = known.has(speaker) ? "" : "Nobody of this name is known here yet";
    };
    return made;
  }

  function draw() {
    reconcile(chips, chosen, String, chip);
    input.placeholder = chosen.length ? "" : usual;
  }

  function all() {
    const typed = known.has(input.value) ? [input.value] : input.value.split(",");
    const names = typed.map((each) => (known.has(each) ? each : tidyName(each).replace(/^@/, "")));
    const means = (each) => known.has(each) || !/^(everyone|all|)$/i.test(each);
    return [...new Set([...chosen, ...names.filter(means)])];
  }

  function set(names) {
    [chosen, input.value] = [[...new Set(names)], ""];
    draw();
  }

  function change(names) {
    set(names);
    changed();
  }

  input.addEventListener("change", () => change(all()));
  input.addEventListener("input", (event) => {
    const picked = (event.inputType ?? "insertReplacementText") === "insertReplacementText";
    if (picked && known.has(input.value)) change(all());
  });
  input.addEventListener("keydown", (event) => {
    if (["Enter", ","].includes(event.key) && !event.isComposing) {
      event.preventDefault();
      change(all());
    } else if (event.key === "Backspace" && !input.value) {
      change(chosen.slice(0, -1));
    }
  });
  on("listed", draw);
  return { all, set };
}
