import { spawn } from "node:child_process";

// Runs `agenvo hook` for one event. Resolves, whatever happens, to what it printed.
function run(event, ...options) {
  return new Promise((resolve) => {
    const [program, ...words] = COMMANDS.hook;
    const child = spawn(program, [...words, ...options], { cwd: event.cwd, windowsHide: true });
    const printed = { stdout: "", stderr: "" };
    for (const name in printed) {
      child[name]?.setEncoding("utf8").on("data", (text) => (printed[name] += text));
    }
    child.on("error", (error) => resolve({ ...printed, error }));
    child.on("close", () => resolve(printed));
    child.stdin?.on("error", () => {}).end(JSON.stringify(event));
  });
}

let connected = false;

// Resolves to the answer: `text` for the model, a `notice` for the person, or for a Probe,
// whether the checkout is `connected`.
async function hook(event) {
  const { stdout, error } = await run(event);
  if (error && event.hook_event_name === "UserPromptSubmit" && connected) {
    const cause = `can't run ${COMMANDS.hook[0]} in ${event.cwd}; has it moved?`;
    return { notice: `agenvo: no messages can be delivered: ${cause}` };
  }
  connected ||= stdout !== "";
  try {
    return JSON.parse(stdout);
  } catch {
    return {};
  }
}

// Resolves to the reason why a tool may not run, if there is one.
async function denial(event, tool_name, tool_input) {
  if (!connected || !EDITS.tools.test(tool_name)) return;
  const answer = hook({ ...event, tool_name, tool_input }).catch(() => ({}));
  const late = new Promise((resolve) => setTimeout(resolve, EDITS.timeout, {}).unref());
  return (await Promise.race([answer, late])).denial;
}

// Returns a function that sees to it that a waker runs. `nudge` gets the prompt for a new turn.
function waker(nudge) {
  let running = false;
  return async function arm(event) {
    if (running) return;
    running = true;
    const { stderr } = await run(event, "--waker");
    running = false;
    const prompt = stderr.match(/^\[agenvo\] .*/m);
    if (prompt && (await nudge(prompt[0])) !== false) arm(event);
  };
}
