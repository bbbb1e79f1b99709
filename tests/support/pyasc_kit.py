"""Runs scripts that `import asc`, as the real pyasc runs them too."""

import runpy

from kernel_kit import findings_of

from npucore.asc.alias import install_alias


def run_script(path):
    """Run a script on a fresh device, and give its findings."""
    undo = install_alias()
    try:
        return findings_of(lambda: runpy.run_path(str(path), run_name="__main__"))
    finally:
        undo()


def rejections(findings):
    return [found for found in findings if found.message.startswith("pyasc rejects")]
