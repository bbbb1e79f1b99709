"""Holds npucore's verdicts against the front end, passes and C++ emitter of pyasc 1.1.1."""

import ast
import json
import os
import re
import runpy
import subprocess
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyasc_kit import rejections, run_script

from npucore import asc
from npucore.asc._portability.references import NOT_IN_PYASC

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
language, forms, sync = (
    runpy.run_path(str(HERE / name))
    for name in ("portability_cases.py", "call_forms.py", "sync_cases.py")
)


class Pyasc:
    """pyasc in an environment of its own: it needs NumPy 1, and npucore needs NumPy 2."""

    def __init__(self, folder):
        venv.create(folder / "venv", with_pip=True)
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        self.run("-m", "pip", "install", "--quiet", "pyasc==1.1.1")
        self._scripts = 0

    def run(self, *arguments):
        variables = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        # Some kernels make it use freed memory, which this turns into a crash every time.
        variables["MALLOC_PERTURB_"] = "165"
        done = subprocess.run(
            [self.python, *arguments],
            cwd=self.folder,
            env=variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr[-4000:]
        return done.stdout

    def compile(self, texts):
        """For each script: its path, and pyasc's record of each launch and failure."""
        paths = [self.folder / f"script{self._scripts + n}.py" for n in range(len(texts))]
        self._scripts += len(paths)
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        with ThreadPoolExecutor() as pool:
            halves = pool.map(self._compile, filter(None, [paths[::2], paths[1::2]]))
        records = {path: found for half in halves for path, found in half}
        return [(path, records[path]) for path in paths]

    def _compile(self, paths):
        listed, results = paths[0].with_suffix(".list"), paths[0].with_suffix(".results")
        listed.write_text("\n".join(map(str, paths)), encoding="utf-8")
        self.run(HERE / "compile_with_pyasc.py", listed, results)
        lines = results.read_text(encoding="utf-8").splitlines()
        return list(zip(paths, map(json.loads, lines), strict=True))


@pytest.fixture(scope="module")
def pyasc(tmp_path_factory):
    return Pyasc(tmp_path_factory.mktemp("pyasc"))


def errors(records):
    return [record["error"] for record in records if "error" in record]


def verdicts(pyasc, cases):
    compiled = pyasc.compile([language["script"](case) for case in cases])
    return {case: records for case, (_, records) in zip(cases, compiled, strict=True)}


def test_the_table_of_the_language_is_true(pyasc):
    """test_portability.py holds npucore to the same table."""
    rejected = verdicts(pyasc, [case for case, _ in language["REJECTED"]])
    assert [case for case, records in rejected.items() if not errors(records)] == []

    patterns = {case: pattern for case, _, pattern in language["MISCOMPILED"]}
    accepted = verdicts(pyasc, [*language["PORTABLE"], *patterns])
    assert {case: errors(records) for case, records in accepted.items() if errors(records)} == {}
    shown = {case: accepted[case][-1]["cpp"] for case in patterns}
    assert {c: cpp for c, cpp in shown.items() if not re.search(patterns[c], cpp, re.DOTALL)} == {}


@pytest.mark.parametrize("source", ["from_our_calls", "from_the_table"])
def test_npucore_warns_of_just_the_calls_that_pyasc_rejects(source, pyasc):
    bodies = list(dict.fromkeys(body for _, group in forms[source]() for body in group))
    groups = [bodies[at : at + 50] for at in range(0, len(bodies), 50)]
    wrong, refused = {}, 0
    for group, (path, records) in zip(
        groups, pyasc.compile([*map(forms["script"], groups)]), strict=True
    ):
        ours = {found.kernel: found.message for found in rejections(run_script(path))}
        for body, record in zip(group, records, strict=True):
            refused += "error" in record
            if ("error" in record) != (record["kernel"] in ours):
                wrong[body] = record.get("error") or ours[record["kernel"]]
    assert wrong == {}
    assert 100 < refused < len(bodies) - 1000


def test_the_names_that_pyasc_lacks_are_known(pyasc):
    theirs = json.loads(
        pyasc.run("-c", "import asc, json; print(json.dumps([dir(asc), dir(asc.adv)]))")
    )
    for module, names in zip((asc, asc.adv), theirs, strict=True):
        # `ext` is for the instructions of SoCs that pyasc does not compile for. `alias` is the
        # module that lets `import asc` find npucore.
        extra = {name for name in dir(module) if name[0] != "_"} - {*names, "ext", "alias"}
        assert extra == NOT_IN_PYASC[module.__name__].keys()


def shipped_kernels():
    """The examples and the docs' pages that define a kernel, as scripts for pyasc."""
    scripts = {path.name: path.read_text("utf-8") for path in (ROOT / "examples").glob("*.py")}
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        blocks = re.findall(
            r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
        )
        scripts[page.name] = "\n".join(blocks)
    # Its kernel must fail without a finding, so it has an `assert` that pyasc rejects.
    del scripts["dumps.md"]
    own_name = re.compile(r"^(import npucore\.asc as|from npucore import) asc$", re.MULTILINE)
    scripts = {name: own_name.sub("import asc", text) for name, text in scripts.items()}
    return {name: text + stand_ins(text) for name, text in scripts.items() if "@asc.jit" in text}


def stand_ins(text):
    """Launches for a script whose own need npucore, such as those on a `Device`."""
    samples = {"asc.GlobalAddress": "np.zeros(8, np.float32)", "int": "8", "float": "0.5"}
    launches = ["\nimport numpy as np"]
    for node in ast.parse(text).body if "from npucore" in text else ():
        if isinstance(node, ast.FunctionDef) and f"{node.name}[" in text:
            arguments = (samples[ast.unparse(each.annotation)] for each in node.args.args)
            launches.append(f"{node.name}[1]({', '.join(arguments)})")
    return "\n".join(launches)


def test_pyasc_compiles_our_examples_and_the_docs_kernels(pyasc):
    scripts, wrong = shipped_kernels(), {}
    for name, (_, records) in zip(scripts, pyasc.compile([*scripts.values()]), strict=True):
        launches = [record for record in records if "kernel" in record]
        if errors(launches) or not launches:
            wrong[name] = errors(launches or records)
    assert wrong == {}


def unordered_pipes(cpp):
    """The pairs of pipes that touch one tensor, with a write, and that no queue orders."""
    body = cpp.partition("__global__")[2]
    body = re.sub(r"for \(int32_t.*?\{(.*?)\}", r"\1\1", body, flags=re.DOTALL)
    events = {"VECIN": ("MTE2", "V"), "VECOUT": ("V", "MTE3")}
    queues, roots, flags, touched, gaps = {}, {}, {}, [], set()
    # The accesses that each pipe has issued or has waited for, and those that it has waited for.
    seen = {pipe: set() for pipe in ("MTE2", "V", "MTE3")}
    done = {pipe: set() for pipe in seen}
    for line in body.splitlines():
        names = re.findall(r"\bv\d+\b", line)
        if found := re.search(r"TQue<AscendC::TPosition::(\w+)", line):
            queues[names[0]] = events[found[1]]
        elif found := re.search(r"(v\d+)\.(EnQue|FreeTensor)", line):
            flags[found[1], found[2] == "EnQue"] = set(seen[queues[found[1]][found[2] != "EnQue"]])
        elif found := re.search(r"(v\d+)\.(DeQue|AllocTensor)", line):
            roots[names[0]], forward = found[1], found[2] == "DeQue"
            pipe, earlier = queues[found[1]][forward], flags.pop((found[1], forward), set())
            seen[pipe] |= earlier
            done[pipe] |= earlier
        elif "LocalTensor<" in line:
            roots[names[0]] = roots.get(names[1], names[0]) if "[" in line else names[0]
        elif found := re.match(r"\s*AscendC::(\w+)(<.*>)?\(v", line):
            copies = found[1] == "DataCopy"
            pipe = "V" if not copies else "MTE2" if names[0] in roots else "MTE3"
            for place, name in enumerate(names):
                for number, (root, earlier, wrote) in enumerate(touched):
                    clash = root == roots.get(name) and (wrote or not place)
                    if clash and number not in done[pipe] and (earlier, pipe) != ("V", "V"):
                        gaps.add((earlier, pipe))
                if name in roots:
                    seen[pipe].add(len(touched))
                    touched.append((roots[name], pipe, not place))
    return gaps


def test_the_gaps_of_insert_sync_are_in_the_cpp(pyasc):
    """test_sync_gaps.py holds npucore to the same table."""
    cases = sync["CASES"]
    compiled = pyasc.compile([sync["script"](body) for body, _ in cases.values()])
    found = [unordered_pipes(record["cpp"]) for _, (record,) in compiled]
    assert dict(zip(cases, found, strict=True)) == {name: gaps for name, (_, gaps) in cases.items()}
