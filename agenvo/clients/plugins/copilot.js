import { joinSession } from "@github/copilot-sdk/extension";

const session = await joinSession();
const event = (name) => ({
  hook_event_name: name,
  session_id: session.sessionId,
  cwd: process.cwd(),
  headless: !session.capabilities.ui?.canvases, // only its terminal has them
});
const arm = waker((prompt) => session.send({ prompt }).catch(() => false));

let failed = false;
session.on("session.error", ({ agentId }) => (failed ||= !agentId));
session.on("assistant.message", ({ agentId }) => (failed &&= Boolean(agentId)));
session.on("assistant.idle", async ({ agentId, data }) => {
  if (agentId) return;
  const ending = data.aborted ? "Interrupt" : failed && "StopFailure";
  failed = false;
  if (ending) await hook(event(ending));
  arm(event("Idle"));
});
const { message } = await hook(event("Open"));
if (message) session.log(message);
arm(event("Idle"));
