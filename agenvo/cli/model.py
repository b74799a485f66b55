"""What `agenvo run --model` makes of its options."""

from __future__ import annotations

import argparse
import re
from contextlib import ExitStack
from functools import partial

from ..doors.mcp.direct import RoomTools
from ..doors.runner.model import Model
from ..doors.runner.model.fallbacks import Fallbacks
from ..doors.runner.model.providers import Spec, fetch_keys, secrets_of, without_keys
from ..doors.runner.model.tools import Source, Toolbox, allowed_tools
from ..errors import InputError
from ..inbox import Inbox
from .say import read_text


def open_model(
    args: argparse.Namespace, role: str, inbox: Inbox, ending: ExitStack
) -> tuple[Model, str]:
    """Return the model, and the role without a skill's front matter. `ending` stops its servers."""
    specs = _specs(args.models)
    fetch_keys(specs)
    skill = re.match(r"(?s)---[ \t]*\r?\n(.*?)\n---[ \t]*(?:\r?\n|$)", role)
    servers: list[Source] = []
    if args.tools:
        from ..doors.runner.model.servers import servers_in

        listed = [
            each for p in args.tools for each in servers_in(read_text(p), p, secrets_of(specs))
        ]
        for server in {each.name: each for each in listed}.values():  # a later file overrides
            ending.callback(server.close)
            server.start()
            servers.append(server)
    hide = partial(without_keys, specs=specs)
    toolbox = Toolbox(
        RoomTools(inbox, args.tasks), servers, allowed_tools(skill[1]) if skill else None, hide
    )
    models = Fallbacks(specs, args.retries)
    model = Model(models, toolbox, args.max_steps, args.step_timeout, hide, args.tasks)
    return model, role[skill.end() :].strip() if skill else role


def _specs(given: list[tuple[str, str]]) -> list[Spec]:
    """A key command belongs to the model before it, or else to the first."""
    specs = [Spec(text) for option, text in given if option == "model"]
    place = -1
    for option, text in given:
        if option == "model":
            place += 1
        elif specs[max(place, 0)].key_command:
            raise InputError("a model has two of --key-command; put each after its own --model")
        else:
            specs[max(place, 0)].key_command = text or " "
    return specs
