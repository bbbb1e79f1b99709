"""Runs scripts under the real pyasc, as far as the C++ that it generates. It needs no CANN.

Usage, with the Python of an environment that has pyasc: compile_with_pyasc.py LIST RESULTS.
LIST names one script on each line. RESULTS gets a line of JSON for each script: a list with, for
each launch, its `kernel` and either `cpp` or `error`, and for each other statement that fails, its
`error` and `line`.
"""

import __future__

import ast
import json
import os
import signal
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

# pyasc only looks for these two programs, since the step that runs them is replaced.
os.environ["PYASC_COMPILER"] = os.environ["PYASC_LINKER"] = sys.executable
# The host's tiler needs CANN, and what it works out is only data for a launch.
sys.modules["asc.lib.host"] = host = MagicMock()
for tiler in (host.MatmulApiTiling, host.MultiCoreMatmulTiling, host.BatchMatmulTiling):
    tiler().get_tiling.return_value = 0
# No launch gives a result to compare.
np.testing = MagicMock(unsafe=True)

import asc  # noqa: E402
from asc.runtime.compiler import CompiledKernel, Compiler  # noqa: E402
from asc.runtime.jit import JITFunction  # noqa: E402

asc.lib.host = host
asc.lib.runtime.current_stream = lambda: None
asc.runtime.config.set_platform = lambda *args, **kwargs: None
no_files = SimpleNamespace(get_file=lambda name: None, put=lambda data, name: None)
sys.modules["asc.runtime.jit"].get_cache_manager = lambda key: no_files
Compiler.run_compilation = lambda self, source, arguments: CompiledKernel(source)
real_launch = JITFunction._run


def words(error):
    text = getattr(error, "error_message", None) or str(error)
    return f"{type(error).__name__}: {text}"[:400]


def run(path, pipe, crashes):
    """Run every statement of a script, and send a record of each launch and failure."""
    sent = 0

    def send(**record):
        nonlocal sent
        sent += 1
        print(json.dumps(record), file=pipe, flush=True)

    def launch(kernel, *args, **kwargs):
        name = kernel.fn.__name__
        kernel._run_launcher = lambda compiled, *_: send(kernel=name, cpp=compiled.binary)
        try:
            if sent in crashes:
                raise RuntimeError("the compiler crashes")
            # It loops for ever over a tensor that is given for a list, and fills the memory.
            signal.setitimer(signal.ITIMER_VIRTUAL, 10)
            real_launch(kernel, *args, **kwargs)
        except Exception as error:
            send(kernel=name, error=words(error))

    JITFunction._run = launch
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__, sys.argv = path, [path]
    tree = ast.parse(Path(path).read_text(encoding="utf-8"))
    flags = compile(tree, path, "exec").co_flags & __future__.annotations.compiler_flag
    for statement in tree.body:
        code = compile(ast.Module([statement], []), path, "exec", flags, optimize=1)
        try:
            exec(code, vars(module))
        except (Exception, SystemExit) as error:
            send(error=words(error), line=statement.lineno)


def run_apart(path):
    """Some kernels crash pyasc's compiler. The script then runs again without that launch."""
    crashes = set()
    while True:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                with os.fdopen(writing, "w", encoding="utf-8") as pipe:
                    run(path, pipe, crashes)
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading, encoding="utf-8") as pipe:
            records = [json.loads(line) for line in pipe]
        if not os.waitpid(child, 0)[1] or len(records) in crashes:
            return json.dumps(records)
        crashes.add(len(records))


listed, results = map(Path, sys.argv[1:])
scripts = listed.read_text(encoding="utf-8").splitlines()
results.write_text("".join(f"{run_apart(script)}\n" for script in scripts), encoding="utf-8")
