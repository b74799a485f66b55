const TOOL_TIMEOUT = 300_000;
const SERVER = { type: "local", command: COMMANDS.mcp };
const isConnected = async (cwd) => (await hook({ hook_event_name: "Probe", cwd })).connected;
// A stop confirms only what was offered under the same id.
const newTurn = () => crypto.randomUUID();

// OpenCode 1. The conversation that was prompted last is the agent; others count as subagents.
async function server({ client, directory: cwd }) {
  if (!(await isConnected(cwd))) return {};
  let asked, newest; // that conversation's last prompt, and its last message
  let busy, failed;
  let turn_id = newTurn();
  let sent = Promise.resolve();
  const stop = {
    hook_event_name: "Stop",
    cwd,
    headless: process.argv.includes("run"),
    get session_id() {
      return asked.sessionID;
    },
  };
  const send = async (hook_event_name, fields) => {
    const event = { ...stop, hook_event_name, turn_id, ...fields };
    // In order, since nothing waits for the `event` handler.
    const { text, notice: message } = await (sent = sent.then(() => hook(event)));
    // Without a title, the first prompt is drawn over the message.
    const body = { title: "agenvo", message, variant: "warning", duration: 20_000 };
    if (message) client.tui.showToast({ body });
    return text;
  };
  const prompt = (text, synthetic) => {
    // Without these it would switch to the default agent and model.
    const { sessionID: id, agent, model, system, tools, format } = asked;
    const body = { agent, model, variant: model.variant, system, tools, format };
    const parts = [{ type: "text", text, synthetic }];
    return { path: { id }, body: { ...body, parts, noReply: synthetic } };
  };
  const step = async (name, fields) => {
    const text = await send(name, fields);
    if (text && (await client.session.prompt(prompt(text, true))).error) turn_id = newTurn();
  };
  const arm = waker((text) => busy || client.session.promptAsync(prompt(text)));
  const settle = () => {
    const answered = ["stop", "length"].includes(newest.finish) && !newest.error && !newest.summary;
    send(answered ? "Stop" : failed ? "StopFailure" : "Interrupt").then(() => arm(stop));
    [busy, failed, turn_id] = [false, false, newTurn()];
  };

  return {
    async config(config) {
      config.mcp = { ...config.mcp, agenvo: { ...SERVER, timeout: TOOL_TIMEOUT } };
    },
    async "chat.message"({ sessionID }, { message, parts }) {
      if (parts.every((part) => part.synthetic)) return;
      const known = sessionID === asked?.sessionID;
      if (!known && (await client.session.get({ path: { id: sessionID } })).data?.parentID) return;
      asked = newest = message;
      if (!known) await send("SessionStart");
      const text = await send("UserPromptSubmit", { prompt: parts[0].text });
      const part = { id: `${parts.at(-1).id}a`, sessionID, messageID: message.id, type: "text" };
      if (text) parts.push({ ...part, text, synthetic: true });
      arm(stop);
    },
    async "tool.execute.before"({ tool }, { args }) {
      const event = { hook_event_name: "PreToolUse", session_id: asked?.sessionID, cwd };
      const reason = await denial(event, tool, args);
      if (reason) throw new Error(reason);
    },
    async "tool.execute.after"({ sessionID, tool, args }, result) {
      if (!asked) return;
      await step("PostToolUse", {
        tool_name: tool,
        tool_input: args,
        tool_response: result?.output ?? result?.content,
        agent_id: sessionID === asked.sessionID ? undefined : sessionID,
      });
    },
    async "experimental.text.complete"({ sessionID }) {
      if (sessionID === asked?.sessionID && !newest.summary) await step("TextComplete");
    },
    async event({ event: { type, properties } }) {
      if (!asked || properties?.sessionID !== asked.sessionID) return;
      const { info, status, error } = properties;
      if (type === "message.updated" && info.id >= newest.id) {
        newest = info;
        if (info.role === "user") asked = info;
      }
      if (type === "session.error") failed = error?.name !== "MessageAbortedError";
      if (type === "session.compacted") send("SessionStart", { source: "compact" });
      if (type === "session.status" && status.type !== "idle") busy = true;
      if (type === "session.idle" && (busy || failed)) settle();
    },
    async dispose() {
      if (asked) await send("SessionEnd");
    },
  };
}

// OpenCode 2. Each conversation is a session of its own. After an idle hour it unloads us, so
// nothing is cleaned up then: the wakers stay, and a nudge has us loaded again.
async function setup({ location, session, tool, mcp, event: events }) {
  if (!session) return; // OpenCode 1 calls this too
  if (process.argv.includes("--service")) {
    // It has the environment of whichever terminal happened to start it.
    delete process.env.AGENVO_AS;
    delete process.env.AGENVO_RUN;
  }
  const cwd = location.directory;
  const talks = new Map();
  const event = ({ id, turn_id }, hook_event_name, fields) => {
    return { hook_event_name, session_id: id, turn_id, cwd, version: 2, ...fields };
  };
  const add = ({ id }, text, description) => {
    return session.synthetic({ sessionID: id, text, description, resume: false });
  };
  const tell = async (talk) => {
    for (const notice of talk.notices.splice(0)) await add(talk, notice, notice).catch(() => {});
  };
  const send = async (talk, name, fields) => {
    const { text, notice } = await hook(event(talk, name, fields));
    if (notice) talk.notices.push(notice);
    if (name !== "Stop") await tell(talk); // there, a notice would cost the model a step
    if (text) await add(talk, text).catch(() => (talk.turn_id = newTurn()));
  };
  const rootOf = async (sessionID) => {
    const parent = !talks.has(sessionID) && (await session.get({ sessionID })).parentID;
    return parent ? rootOf(parent) : sessionID;
  };
  const begin = async (id) => {
    const nudge = (text) => talk.busy || session.prompt({ sessionID: id, text }).catch(() => {});
    const talk = { id, turn_id: newTurn(), notices: [], arm: waker(nudge) };
    talks.set(id, talk);
    await send(talk, "SessionStart");
    // It doesn't wait for servers before its first request.
    for (let tries = 0; tries < 50; tries++) {
      if ((await tool.list()).some((each) => each.id === "agenvo_say")) break;
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    return talk;
  };

  // The service outlives its terminals, so a checkout may be connected while it runs.
  let served;
  const serve = async () => {
    const ours = { ...SERVER, codemode: false, timeout: { execution: TOOL_TIMEOUT } };
    if (served || !(await isConnected(cwd))) return served;
    return (served ??= mcp.transform((servers) => servers.set("agenvo", ours)));
  };
  await serve();

  await session.hook("prompt", async ({ sessionID, prompt }) => {
    if (!(await serve()) || (await rootOf(sessionID)) !== sessionID) return;
    const talk = talks.get(sessionID) ?? (await begin(sessionID));
    talk.prompting = true;
    await send(talk, "UserPromptSubmit", { prompt: prompt.text });
    talk.prompting = false;
    talk.arm(event(talk, "Stop"));
  });
  await tool.hook("execute.before", async ({ sessionID, tool: name, input }) => {
    if (!served) return;
    const id = await rootOf(sessionID).catch(() => sessionID);
    const reason = await denial(event({ id }, "PreToolUse"), name, input);
    if (reason) throw new Error(reason);
  });
  await tool.hook("execute.after", async ({ sessionID, tool: tool_name, input, result }) => {
    const talk = talks.size && talks.get(await rootOf(sessionID));
    if (!talk) return;
    await send(talk, "PostToolUse", {
      tool_name,
      tool_input: input,
      tool_response: result?.content,
      agent_id: sessionID === talk.id ? undefined : sessionID,
    });
  });
  await session.hook("experimental.idle", async ({ sessionID }) => {
    const talk = talks.get(sessionID);
    // The model has yet to read what a prompt that is under way brings.
    if (talk && !talk.prompting) await send(talk, "Stop");
  });
  const follow = async () => {
    for await (const { type, data } of events.subscribe()) {
      const talk = talks.get(data?.sessionID);
      if (!talk) continue;
      if (type === "session.execution.started") talk.busy = true;
      if (type === "session.compaction.ended") send(talk, "SessionStart", { source: "compact" });
      if (type === "session.execution.failed") send(talk, "StopFailure");
      if (type === "session.execution.interrupted") send(talk, "Interrupt");
      if (/^session\.execution\.(succeeded|failed|interrupted)/.test(type)) {
        [talk.busy, talk.turn_id] = [false, newTurn()];
        talk.arm(event(talk, "Stop"));
        tell(talk);
      }
      if (/^session\.(deleted|moved)/.test(type) && talks.delete(talk.id)) send(talk, "SessionEnd");
    }
  };
  follow().catch(() => {});
}

export default { id: "agenvo", server, setup };
