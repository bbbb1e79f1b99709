"""Makes an editable install load v220 from the working copy. A wheel embeds a copy of it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MODULE = "npucore_embedded_v220.py"
# A module with a `__path__` is a package. So this does not hide an installed npucore_v220.
SOURCE = """\
"PYTEST_DONT_REWRITE"
__path__ = [{folder!r}]
from npucore_embedded_v220.npucore_v220 import backend
"""


class EditableBackend(BuildHookInterface):
    def initialize(self, version, build_data):
        self._scratch = TemporaryDirectory()
        if version == "editable":
            module = Path(self._scratch.name, MODULE)
            folder = str(Path(self.root, "backends", "v220"))
            module.write_text(SOURCE.format(folder=folder), encoding="utf-8")
            # This takes the place of the force-include table in pyproject.toml.
            build_data["force_include_editable"] = {str(module): MODULE}

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()
