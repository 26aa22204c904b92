"""The manual's pages, read as Markdown: their commands, shown output, links and anchors."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@dataclass(frozen=True)
class Command:
    """One command of a page. A comment of `# exits N` states an exit code other than 0."""

    line: str

    @property
    def words(self):
        return shlex.split(self.line, comments=True)

    @property
    def exit_code(self):
        stated = re.search(r"# exits (\d+)", self.line)
        return int(stated[1]) if stated else 0


def tokens(page):
    """Every token of a page in order, those inside paragraphs and table cells included."""
    for block in MarkdownIt("commonmark").enable("table").parse(page.read_text()):
        yield block
        yield from block.children or ()


def blocks(page):
    """The language and the text of each block of code."""
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def commands(script):
    """The commands of a block of shell, with continued lines joined."""
    lines = script.replace("\\\n", " ").splitlines()
    every = [Command(part.strip()) for line in lines for part in line.split(" && ")]
    return [command for command in every if command.words]


def block_commands(page):
    """The commands in a page's blocks of shell, and in the steps of its CI workflows."""
    for language, text in blocks(page):
        if language == "sh":
            yield from commands(text)
        elif language == "yaml":
            for job in yaml.safe_load(text)["jobs"].values():
                for step in job["steps"]:
                    yield from commands(step.get("run", ""))


def inline_code(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def links(page):
    for token in tokens(page):
        if token.type in ("link_open", "image"):
            yield token.attrs.get("href") or token.attrs["src"]


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    found = list(tokens(page))
    titles = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def missing_lines(shown, printed):
    """The shown lines that were not printed, in that order. A final ` ...` stands for the rest."""
    remaining = iter(printed.splitlines())
    for line in shown.splitlines():
        start = line.removesuffix("...")
        if not any(one == line or (start != line and one.startswith(start)) for one in remaining):
            yield line
            remaining = iter(printed.splitlines())
