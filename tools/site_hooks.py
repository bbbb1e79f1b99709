"""MkDocs hooks that bring the files outside docs/ into the site.

The pages link to them as `../PATH`, which works in the repository. The site gives each a page.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
NOT_SEARCHED = "---\nsearch: {exclude: true}\n---\n"
OUTSIDE = re.compile(r"(?<=\]\()\.\./([^)#]+)")


def page_name(path: str) -> str:
    return path if path.endswith(".md") else f"{path}.md"


def page_text(path: str) -> str:
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".md"):
        return text.replace("](docs/", "](")
    return f"{NOT_SEARCHED}# {path}\n\n````{Path(path).suffix[1:]}\n{text}````\n"


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = files.documentation_pages()
    linked = {path for page in pages for path in OUTSIDE.findall(page.content_string)}
    for path in sorted(linked | {"CHANGELOG.md", "CONTRIBUTING.md"}):
        files.append(File.generated(config, page_name(path), content=page_text(path)))


def on_page_markdown(markdown: str, **_: object) -> str:
    return OUTSIDE.sub(lambda link: page_name(link[1]), markdown)
