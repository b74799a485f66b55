from kinds import KEY, Kind

_ALLOWED = "run_shell_command,agent"  # and not ours, which connect has to allow


class Qwen(Kind):
    name = "qwen"
    headless = interactive = ("qwen", "--approval-mode=default", f"--allowed-tools={_ALLOWED}")
    editing = ("qwen", "--approval-mode=auto-edit", f"--allowed-tools={_ALLOWED}")
    ready = "Type your message"
    quit, compact = "/quit", "/compress"
    wakeable = True
    nudged = (("hear", {}),)
    stop_cap = 7
    ends_headless = False

    def set_up(self, client):
        client.env.update(OPENAI_BASE_URL=f"{client.model.url}/v1", OPENAI_API_KEY=KEY)
        client.env["OPENAI_MODEL"] = "mock"
        events = "SessionStart UserPromptSubmit PostToolUse PostToolUseFailure Stop StopFailure"
        settings = client.recorder(f"{events} SubagentStop SessionEnd")
        settings["security"] = {"auth": {"selectedType": "openai"}}
        settings["privacy"] = {"usageStatisticsEnabled": False}
        settings["general"] = {"enableAutoUpdate": False}
        # These errands offer tools too, so they would take steps of the script.
        settings["memory"] = {"enableManagedAutoMemory": False, "enableManagedAutoDream": False}
        settings["ui"] = {"enableFollowupSuggestions": False}
        client.write(".qwen/settings.json", settings)

    def create(self, path):
        return "write_file", {"file_path": path, "content": "new"}

    def change(self, path):
        edit = {"file_path": path, "old_string": "old", "new_string": "new"}
        return [("read_file", {"file_path": path}), ("edit", edit)]

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def subagent(self, *steps):
        task = {"description": "look", "prompt": "SUB-TASK", "run_in_background": False}
        return [("agent", {**task, "subagent_type": "general-purpose"}), *steps, "handed over"]


KINDS = {"qwen": Qwen()}
