"""pyasc's answers to the layers below it: its names, and what its source says."""

from npucore.contract.frontend import Frontend

# The ids that are phrases. pyasc writes every other id as it is.
_PHRASES: dict[str, str] = {}


class Pyasc(Frontend):
    def spell(self, name: str) -> str:
        return _PHRASES.get(name, name)


PYASC = Pyasc()
