from kinds import KEY, Kind

_RECORDER = """
import { appendFileSync } from "node:fs";
export default (pi) => pi.on("agent_settled", (_, { sessionManager }) => {
  const last = sessionManager.getBranch().findLast((each) => each.message?.role === "assistant");
  if (last?.message.stopReason !== "stop") return;
  appendFileSync(process.env.HOME + "/events", '{"hook_event_name":"Stop"}\\n');
});
"""


class Pi(Kind):
    name = "pi"
    headless = ("pi", "-p")
    interactive = ("pi",)
    ready = "mock-model"
    quit, clear = "/quit", "/new"
    wakeable = True

    def set_up(self, client):
        client.env["PI_OFFLINE"] = "1"
        provider = {"baseUrl": f"{client.model.url}/v1", "api": "openai-completions", "apiKey": KEY}
        provider["models"] = [{"id": "mock-model"}]
        client.write(".pi/agent/models.json", {"providers": {"mock": provider}})
        settings = {"defaultProvider": "mock", "defaultModel": "mock-model"}
        client.write(".pi/agent/settings.json", {**settings, "compaction": {"keepRecentTokens": 1}})
        client.write(".pi/agent/extensions/recorder.js", _RECORDER)

    def create(self, path):
        return "write", {"path": path, "content": "new"}

    def change(self, path):
        return [("edit", {"path": path, "edits": [{"oldText": "old", "newText": "new"}]})]

    def shell(self, command):
        return "bash", {"command": command}


KINDS = {"pi": Pi()}
