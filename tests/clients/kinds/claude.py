from kinds import KEY, Kind


class Claude(Kind):
    name = "claude"
    headless = ("claude", "-p", "--allowedTools", "Bash")
    editing = (*headless, "--permission-mode=acceptEdits")
    interactive = ("claude", "--allowedTools=Bash", "--permission-mode=acceptEdits")
    ready = "shift+tab"
    wakeable = True
    stop_cap = 8

    def set_up(self, client):
        client.env.update(ANTHROPIC_BASE_URL=client.model.url, ANTHROPIC_API_KEY=KEY)
        client.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        events = "SessionStart UserPromptSubmit PostToolUse PostToolUseFailure Stop StopFailure"
        settings = client.recorder(f"{events} SubagentStop SessionEnd")
        client.write(".claude/settings.json", {**settings, "enabledMcpjsonServers": ["agenvo"]})
        trust = {"hasTrustDialogAccepted": True}
        state = {"projects": dict.fromkeys(map(str, client.trusted), trust)}
        state.update(hasCompletedOnboarding=True, customApiKeyResponses={"approved": [KEY]})
        client.write(".claude.json", state)

    def create(self, path):
        return "Write", {"file_path": path, "content": "new"}

    def change(self, path):
        edit = {"file_path": path, "old_string": "old", "new_string": "new"}
        return [("Read", {"file_path": path}), ("Edit", edit)]

    def shell(self, command):
        return "Bash", {"command": command}

    def subagent(self, *steps):
        task = {"description": "look", "prompt": "SUB-TASK", "run_in_background": False}
        return [("Agent", task), *steps, "handed over"]


KINDS = {"claude": Claude()}
