from .plugin import PluginClient


class Qwen(PluginClient):
    NAME = "qwen"
