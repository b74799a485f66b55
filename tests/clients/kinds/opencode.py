import json
import os

from kinds import KEY, Kind

# It also writes version 2's summaries, which have to follow a template.
_RECORDER = """
import { appendFileSync } from "node:fs";
const stop = () => appendFileSync(process.env.HOME + "/events", '{"hook_event_name":"Stop"}\\n');
let newest = { id: "" };
const event = async ({ event: { type, properties: { info } } }) => {
  if (type === "message.updated" && info.id >= newest.id) newest = info;
  if (type === "session.idle" && newest.finish === "stop") stop();
};
async function setup({ session, event }) {
  if (!session) return;
  await session.hook("compaction", (request) => { request.result = { summary: "a summary" }; });
  (async () => {
    for await (const { type } of event.subscribe()) if (/execution.succeeded/.test(type)) stop();
  })();
}
export default { id: "recorder", server: async () => ({ event }), setup };
"""


class OpenCode(Kind):
    name = "opencode"
    headless = ("opencode", "run")
    interactive = ("opencode",)
    ready = "· mock"  # the model, without which Enter does nothing
    clear = "/new"
    escapes = 2
    wakeable = True
    path_argument, patch_tool = "filePath", "apply_patch"

    def set_up(self, client):
        for feature in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
            client.env[f"OPENCODE_DISABLE_{feature}"] = "true"
        client.env.update(AWS_EC2_METADATA_DISABLED="true", npm_config_offline="true")
        options = {"baseURL": f"{client.model.url}/v1", "apiKey": KEY}
        mock = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": {}}}
        settings = {"model": "mock/mock", "provider": {"mock": mock}}
        client.write(".config/opencode/opencode.json", settings)
        client.write(".config/opencode/plugins/recorder.js", _RECORDER)

    def use_patches(self, client):
        name = ".config/opencode/opencode.json"
        settings = json.loads((client.home / name).read_text())
        settings["provider"]["mock"]["models"] = {"gpt-5": {}}
        client.write(name, {**settings, "model": "mock/gpt-5"})
        return lambda text: (self.patch_tool, {"patchText": text})

    def create(self, path):
        return "write", {self.path_argument: path, "content": "new"}

    def change(self, path):
        return [("edit", {self.path_argument: path, "oldString": "old", "newString": "new"})]

    def shell(self, command):
        return "bash", {"command": command}

    def subagent(self, *steps):
        task = {"description": "look", "prompt": "SUB-TASK", "subagent_type": "general"}
        return [("task", task), *steps, "handed over"]


class OpenCode2(OpenCode):
    headless = ("opencode2", "run", "--standalone")  # the service has an environment of its own
    interactive = ("opencode2",)
    ends_headless = False
    path_argument, patch_tool = "path", "patch"

    def set_up(self, client):
        super().set_up(client)
        # Its service has a fixed port, and tests run side by side.
        client.write(".config/opencode/service.json", {"port": 20_000 + os.getpid() % 10_000})

    def shell(self, command):
        return "shell", {"command": command}

    def subagent(self, *steps):
        task = {"description": "look", "prompt": "SUB-TASK", "agent": "general"}
        return [("subagent", task), *steps, "handed over"]


KINDS = {"opencode": OpenCode(), "opencode2": OpenCode2()}
