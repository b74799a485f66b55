from kinds import KEY, Kind


class Copilot(Kind):
    name = "copilot"
    headless = ("copilot", "--silent", "--allow-tool=shell", "--allow-all-paths")
    editing = (*headless, "--allow-tool=write")
    interactive = ("copilot", "--allow-tool=shell", "--allow-all-paths")
    ready = "/ commands"
    escapes = 2
    wakeable = True

    def set_up(self, client):
        client.env.update(COPILOT_PROVIDER_BASE_URL=f"{client.model.url}/v1", COPILOT_MODEL="mock")
        client.env.update(COPILOT_PROVIDER_API_KEY=KEY, COPILOT_OFFLINE="true")
        # It unpacks 235 MB of itself, so all tests of a run share that.
        client.env["COPILOT_PKG_CACHE_HOME"] = str(client.home.parents[1] / "copilot-package")
        client.write(".copilot/settings.json", {"experimental": True})
        events = "SessionStart UserPromptSubmit PostToolUse PostToolUseFailure Stop ErrorOccurred"
        recorder = client.recorder(f"{events} SubagentStop PreCompact SessionEnd")
        client.write(".copilot/hooks/recorder.json", {"version": 1, **recorder})
        client.write(".copilot/config.json", {"trustedFolders": list(map(str, client.trusted))})

    def use_patches(self, client):
        client.env["COPILOT_MODEL"] = "gpt-5.3-codex"
        return lambda text: ("apply_patch", text)

    def create(self, path):
        return "create", {"path": path, "file_text": "new"}

    def change(self, path):
        return [("edit", {"path": path, "old_str": "old", "new_str": "new"})]

    def shell(self, command):
        return "bash", {"command": command, "description": "run"}

    def subagent(self, *steps):
        task = {"name": "look", "description": "look", "prompt": "SUB-TASK", "mode": "sync"}
        return [("task", {**task, "agent_type": "general-purpose"}), *steps, "handed over"]


KINDS = {"copilot": Copilot()}
