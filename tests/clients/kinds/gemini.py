import os

from kinds import KEY, Kind


class Gemini(Kind):
    name = "gemini"
    headless = interactive = ("gemini", "-m", "gemini-2.5-flash", "--yolo")
    ready = "Type your message"
    quit, compact = "/quit", "/compress"
    stop_events = ("AfterAgent",)

    def set_up(self, client):
        client.env.update(GEMINI_API_KEY=KEY, GOOGLE_GEMINI_BASE_URL=client.model.url)
        client.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        settings = client.recorder(
            "SessionStart BeforeAgent BeforeTool AfterTool AfterAgent PreCompress SessionEnd"
        )
        settings["security"] = {"auth": {"selectedType": "gemini-api-key"}}
        settings["privacy"] = {"usageStatisticsEnabled": False}
        settings["general"] = {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}
        client.write(".gemini/settings.json", settings)

    def create(self, path):
        return "write_file", {"file_path": path, "content": "new"}

    def change(self, path):
        edit = {"instruction": "Renew it.", "old_string": "old", "new_string": "new"}
        return [("replace", {"file_path": os.path.basename(path), **edit})]  # it finds the folder

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def subagent(self, *steps):
        task = {"agent_name": "generalist", "prompt": "SUB-TASK"}
        return [("invoke_agent", task), *steps, ("complete_task", {"response": "handed over"})]


KINDS = {"gemini": Gemini()}
