from .plugin import PluginClient


class Opencode(PluginClient):
    NAME = "opencode"
