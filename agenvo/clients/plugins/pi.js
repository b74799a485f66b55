export default function (pi) {
  let context;
  const message = (content) => ({ customType: "agenvo", content, display: true });
  const event = (name, fields) => ({
    hook_event_name: name,
    session_id: context.sessionManager.getSessionId(),
    cwd: context.cwd,
    headless: !context.hasUI,
    ...fields,
  });
  const arm = waker((prompt) => {
    if (context?.isIdle()) pi.sendMessage(message(prompt), { triggerTurn: true });
    return Boolean(context);
  });
  const send = async (name, fields) => {
    const { text, notice } = await hook(event(name, fields));
    if (notice) context?.ui.notify(notice, "warning");
    return text;
  };
  const on = (name, handle) => pi.on(name, (given, now) => ((context = now), handle(given)));

  on("session_start", async ({ reason }) => {
    if (!(await hook(event("Probe"))).connected) return;
    const [command, ...args] = COMMANDS.mcp;
    pi.registerMcpServer("agenvo", { command, args, exposure: "direct", timeout: 300 });
    await send("SessionStart", { source: reason });
    arm(event("SessionStart", { source: reason }));
  });
  on("before_agent_start", async (given) => {
    const text = await send("UserPromptSubmit", { prompt: given.prompt ?? given.message?.content });
    if (text) return { message: message(text) };
  });
  on("tool_call", async ({ toolName, input }) => {
    const reason = await denial(event("PreToolUse"), toolName, input);
    if (reason) return { block: true, reason };
  });
  on("tool_result", async ({ toolName, input, content, parentToolCallId }) => {
    // What one tool gets from another is not the model's to see.
    const fields = { tool_name: toolName, tool_input: input, agent_id: parentToolCallId };
    const text = await send("PostToolUse", { ...fields, tool_response: content });
    if (text) return { content: [...content, { type: "text", text }] };
  });
  on("agent_before_settle", async ({ outcome, entries }) => {
    const text = await send(outcome === "completed" ? "Stop" : "StopFailure");
    if (text) return { entries: [...entries, { type: "custom_message", ...message(text) }], continue: true };
  });
  on("agent_settled", async ({ aborted }) => {
    if (aborted) await send("Interrupt");
    arm(event("Stop"));
  });
  on("session_compact", () => send("SessionStart", { source: "compact" }));
  on("session_tree", () => send("SessionStart", { source: "compact" }));
  on("session_shutdown", async ({ reason }) => {
    await send("SessionEnd", { reason: reason === "quit" ? "exit" : "clear" });
    context = undefined;
  });
}
