from .plugin import PluginClient


class Copilot(PluginClient):
    NAME = "copilot"
