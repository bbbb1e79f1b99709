"""Writes the features and variants into docs/backends.md: python tools/list_features.py"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from npucore.contract.features import Feature
from npucore.contract.instruction_set import CHOICES, FORMS, PLAIN_FORMS
from npucore.support.files import atomic_write

PAGE = Path(__file__).parents[1] / "docs" / "backends.md"
START = "<!-- From here to the end mark: python tools/list_features.py -->\n"
END = "<!-- End of the generated tables. -->\n"


def code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def lines() -> Iterator[str]:
    yield "\n| Feature | Instructions | Meaning |\n|---|---|---|"
    for feature in Feature:
        yield f"| `{feature}` | {code(feature.instructions)} | {feature.meaning} |"
    yield "\n| Instructions | Forms of their variants |\n|---|---|"
    for forms in dict.fromkeys(FORMS.values()):
        yield f"| {code(name for name in FORMS if FORMS[name] == forms)} | {code(forms.split())} |"
    yield f"| all others | {code(PLAIN_FORMS.split())} |"
    yield "\n| Name in a form | Stands for |\n|---|---|"
    for name, words in CHOICES.items():
        yield f"| `{name}` | {code(words)} |"
    yield "| `core`, `limit` | a kind of core in `hardware.toml`, and a whole number |"
    yield "| any other name | itself |\n"


def page() -> str:
    head, rest = PAGE.read_text("utf-8").split(START)
    return head + START + "\n".join(lines()) + "\n" + rest[rest.index(END) :]


if __name__ == "__main__":
    text = page()
    with atomic_write(PAGE) as file:
        file.write(text.encode())
