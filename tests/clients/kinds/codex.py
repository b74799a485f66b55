import time

from kinds import KEY, Kind

_EXEC = "codex exec --skip-git-repo-check --trust --dangerously-bypass-hook-trust -"


class Codex(Kind):
    name = "codex"
    headless = _EXEC.split()
    interactive = ("codex",)
    ready = "mock default"
    clear = "/new"
    wakeable = True

    def set_up(self, client):
        client.env["MOCK_KEY"] = KEY
        events = "SessionStart UserPromptSubmit PostToolUse Stop Interrupt SubagentStop SessionEnd"
        client.write(".codex/hooks.json", client.recorder(events))
        client.write(
            ".codex/config.toml",
            'model="mock"\nmodel_provider="mock"\ncheck_for_update_on_startup=false\n'
            'sandbox_mode="danger-full-access"\n'
            f'[model_providers.mock]\nname="mock"\nbase_url="{client.model.url}/v1"\n'
            'env_key="MOCK_KEY"\nwire_api="responses"\n'
            + "".join(f'[projects."{each}"]\ntrust_level="trusted"\n' for each in client.trusted),
        )

    def use_patches(self, client):
        settings = (client.home / ".codex/config.toml").read_text()
        client.write(".codex/config.toml", settings.replace('model="mock"', 'model="gpt-5.5"'))
        return lambda text: ("apply_patch", text)

    def shell(self, command):
        return "exec_command", {"cmd": command}

    def answer_dialogs(self, terminal, screen):
        if "Trust all and continue" in screen:
            terminal.press("Down", "Enter")
            time.sleep(1)


KINDS = {"codex": Codex()}
