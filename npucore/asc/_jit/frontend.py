"""pyasc's answers to the layers below it: its names, what its source says, and how it stops."""

import ast

from npucore.contract.findings import Site
from npucore.contract.frontend import Frontend
from npucore.support import syntax
from npucore.support.threads import interrupt

# The ids that are phrases. pyasc writes every other id as it is.
_PHRASES: dict[str, str] = {
    "a_tensor_list": "a Python list of arrays",
    "build_cube_only": "pass matmul_cube_only=True to asc.jit",
    "ext": "asc.ext",
    "false": "False",
    "guard_division": "test the divisor in an `if` first; `and` and `or` always compute both sides",
    "help_insert_sync": (
        "make each LocalTensorAuto inside the loop, copy it only in or only out, and write it "
        "whole; or use queues, with insert_sync=False"
    ),
    "infinity": "float('inf')",
    "true": "True",
}


class Pyasc(Frontend):
    def spell(self, name: str) -> str:
        return _PHRASES.get(name, name)

    def function_at(self, site: Site) -> str | None:
        return _functions_in(site.file).get(site.line)

    def comments_at(self, site: Site) -> list[str]:
        return syntax.comments_at(*site)

    def stop(self, thread: int) -> None:
        interrupt(thread)


PYASC = Pyasc()


@syntax.per_file
def _functions_in(text: str) -> dict[int, str]:
    """The innermost function at each line."""
    functions = (node for node in syntax.nodes_in(text) if isinstance(node, ast.FunctionDef))
    return {line: f.name for f in functions for line in range(f.lineno, (f.end_lineno or 0) + 1)}
