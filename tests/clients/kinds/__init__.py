"""How to start each real client against the scripted model, and how it differs."""

from importlib import import_module
from pathlib import Path

KEY = "made-up-key"


class Kind:
    name = ""  # as connect knows it
    headless = ()  # takes one turn, with the prompt on stdin
    editing = ()  # the same with leave to edit files, if that has none
    interactive = ()
    ready = ""  # on the screen, once it takes a prompt
    quit, clear, compact = "/exit", "/clear", "/compact"
    escapes = 1  # how often Esc is pressed to interrupt it
    wakeable = False
    nudged = ()  # the model's steps to its page, where a nudge comes without one
    stop_cap = None  # how many stops in a row it lets hooks block
    ends_headless = True  # with an event
    stop_events = ("Stop",)

    def set_up(self, client):
        """Point it at client.model, and have it add its events to client.log as JSON Lines."""
        raise NotImplementedError

    def shell(self, command):
        """Return the model's step that runs a shell command."""
        raise NotImplementedError

    def use_patches(self, client):
        """Give it a model for which it has a patch tool, and return the step for a patch."""
        raise NotImplementedError

    def create(self, path):
        """Return the step that makes a file, which says `new`."""
        raise NotImplementedError

    def change(self, path):
        """Return the steps that turn a file's `old` into `new`."""
        raise NotImplementedError

    def subagent(self, *steps):
        """Return the steps of a subagent that takes these and then hands over, if it has any."""

    def answer_dialogs(self, terminal, screen):
        """Take a trust step, as its person would."""


def kinds():
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return {name: k for f in files for name, k in import_module(f"kinds.{f.stem}").KINDS.items()}
