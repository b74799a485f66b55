"""The one file's `__main__`, which imports the package from the archive faster than zipimport.

zipimport parses an entry for each .pyc at every start, and loads each module twice. So the
archive has one entry for each package, `bytecode/PACKAGE`, with the code of all that is directly
in it. Beside those it is a plain zip of the sources, which zipimport can still use.
"""

from __future__ import annotations

import marshal
import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import MAGIC_NUMBER
from zipimport import zipimporter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    Modules = dict[str, tuple[str, bytes, bytes]]  # by name: source file, magic number, bytecode


def package_of(name: str) -> str:
    """Return the package in whose entry a module is stored."""
    return name.rpartition(".")[0] or name


class Importer:
    """Finds and loads our modules. A Python that can't use the bytecode compiles the source."""

    def __init__(self, archive: zipimporter) -> None:
        self._path = archive.archive
        self.get_data = archive.get_data  # for pkgutil
        self._packages: dict[str, Modules] = {}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "agenvo" or name not in self._beside(name):
            return None
        file = self._beside(name)[name][0]
        origin = os.path.join(self._path, *file.split("/"))
        spec = ModuleSpec(name, self, origin=origin)  # type: ignore[arg-type]
        spec.has_location = True
        if origin.endswith("__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(origin)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file, magic, bytecode = self._beside(module.__name__)[module.__name__]
        if magic == MAGIC_NUMBER:
            code = marshal.loads(bytecode)
        else:
            code = compile(self.get_data(file), file, "exec", dont_inherit=True)
        exec(code, vars(module))

    def get_source(self, name: str) -> str:
        """For tracebacks."""
        return self.get_data(self._beside(name)[name][0]).decode()

    def _beside(self, name: str) -> Modules:
        """Return the modules that are stored together with this one."""
        package = package_of(name)
        if package not in self._packages:
            self._packages[package] = marshal.loads(self.get_data(f"bytecode/{package}"))
        return self._packages[package]


if __name__ == "__main__":
    if __spec__ and isinstance(__spec__.loader, zipimporter):
        sys.meta_path.insert(0, Importer(__spec__.loader))
    from agenvo.cli import main

    main()
