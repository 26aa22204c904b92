"""List the simple commands of a shell script's text, with what the script does if each fails."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")

_BASH = Language(tree_sitter_bash.language())
_LIST = re.compile(r'"?\$(?:\{(\w+)\[[@*]\]\}|\{?(@)\}?)"?')
_SETTINGS = ("variable_assignment", "variable_assignments", "declaration_command")
_CONDITIONAL = ("if_statement", "elif_clause", "while_statement")
_APART = ("subshell", "command_substitution", "process_substitution")
_LONGEST = 10_000


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    handled: bool = False
    """Whether the script sees to its failure: by `||`, as a condition, or by reading `$?`."""
    piped: bool = False
    """Whether a later command of its pipeline may hide its failure."""
    ignored: bool = False
    """Whether its end is of no interest: by `|| true`, or as a job that the script kills."""
    folder: str = "."
    """Where the script has gone by `cd`."""
    fed: str = ""
    """The text of its here-document."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    """With `reads`, the files of its redirections."""


@dataclass
class _Shell:
    variables: dict[str, str]
    folder: str
    kills: bool
    """Whether the script ends any of its jobs."""


def commands_in(text: str, variables: dict[str, str], folder: str) -> Iterator[Command]:
    """List them as they are written. What the script sets is noted in `variables`."""
    root = Parser(_BASH).parse(text.encode(errors="replace")).root_node
    kills = bool(re.search(r"\b(p?kill|killall)\b", text))
    waiting = [(root, Command(()), _Shell(variables, folder, kills))]
    while waiting:  # a long chain of `&&` is too deep to recurse into
        node, fate, shell = waiting.pop()
        if node.type == "command" or node.type in _SETTINGS:
            if (command := _command(node, fate, shell)).words:
                yield command
            inner = [(one, fate) for one in _substitutions(node)]
        else:
            inner = [*_parts(node, fate, shell.kills)]
        shell = replace(shell) if node.type in _APART else shell
        waiting += [(one, its_fate, shell) for one, its_fate in reversed(inner)]


def _parts(node: Node, fate: Command, kills: bool) -> Iterator[tuple[Node, Command]]:
    """Hand down to each part of a compound command what becomes of its failure."""
    parts = [one for one in node.named_children if one.type != "comment"]
    if node.type == "redirected_statement":
        # The grammar puts the rest of a here-document's line inside its redirection.
        rest = [one for part in parts if part.type == "heredoc_redirect" for one in part.children]
        if any(one.type == "pipeline" for one in rest):
            yield parts[0], replace(fate, piped=True)
        else:
            yield parts[0], _before(next((one for one in rest if one.type == "||"), None), fate)
        yield from ((one, fate) for one in parts[1:])
        return
    in_condition = node.type in _CONDITIONAL
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        if node.type == "list":
            own = _before(part.next_sibling, fate)
        elif node.type == "pipeline":
            own = replace(fate, piped=fate.piped or bool(following))
        elif following and node.type != "heredoc_redirect":
            own = Command((), _reads_status(following), fate.piped)
        else:
            own = fate
        before = part.prev_sibling.type if part.prev_sibling else ""
        in_condition &= before != "then" and part.type != "do_group"
        if in_condition or node.type == "negated_command":
            own = replace(own, handled=True)
        if kills and part.next_sibling and part.next_sibling.type == "&":
            own = replace(own, ignored=True)
        yield part, own


def _before(operator: Node | None, fate: Command) -> Command:
    if not (operator and operator.type == "||" and (other := operator.next_named_sibling)):
        return fate
    is_idle = _text(other.child_by_field_name("body") or other) in ("true", ":")
    return replace(fate, handled=True, ignored=fate.ignored or is_idle)


def _reads_status(statement: Node) -> bool:
    first = re.split(r"[;\n]", _text(statement), maxsplit=1)[0]
    return "$?" in first and not first.startswith("echo ")


def _command(node: Node, fate: Command, shell: _Shell) -> Command:
    redirections, words = _redirections(node), []
    typed = [node] if node.type == "variable_assignment" else node.named_children
    for one in redirections:  # `python t.py > log --fast` has an argument after the file
        typed = [*typed, *one.children_by_field_name("destination")[1:]]
    for one in (one for one in typed if not one.type.endswith("_redirect")):
        if one.type == "variable_assignment":
            words.append(_assigned(one, shell.variables))
        elif node.type == "command":
            words += _expanded(_text(one), shell.variables)
    command = replace(fate, words=tuple(words), folder=shell.folder)
    if words[:1] == ["cd"] and words[1:] and not re.search(r"[$`]|^-$", words[-1]):
        shell.folder = os.path.normpath(os.path.join(shell.folder, words[-1]))
    return _redirected(command, redirections, shell.variables)


def _assigned(node: Node, variables: dict[str, str]) -> str:
    name, value = _text(node.child_by_field_name("name")), node.child_by_field_name("value")
    items = value.named_children if value and value.type == "array" else [value]
    texts = (_text(one) for one in items if one and one.type != "comment")
    text = " ".join(word for one in texts for word in _expanded(one, variables))
    if node.children[1].type == "+=":
        text = f"{variables.get(name, '')} {text}"
    variables[name] = text
    return f"{name}={text}"


def _redirections(command: Node) -> list[Node]:
    """Find them also where the grammar gives them to the list or the pipeline that it ends."""
    found, node = command.children_by_field_name("redirect"), command
    while node.parent and node.parent.type in ("list", "pipeline") and not node.next_sibling:
        node = node.parent
    if node.parent and node.parent.type == "redirected_statement":
        found += node.parent.children_by_field_name("redirect")
    return found + [inner for one in found for inner in one.children_by_field_name("redirect")]


def _redirected(
    command: Command, redirections: Sequence[Node], variables: Mapping[str, str]
) -> Command:
    for one in redirections:
        parts = {part.type: _text(part) for part in one.children}
        files = _expanded(_text(one.child_by_field_name("destination")), variables)
        if "heredoc_body" in parts:
            command = replace(command, fed=parts["heredoc_body"])
        elif "<" in parts:
            command = replace(command, reads=(*command.reads, *files))
        elif {">", ">>"} & parts.keys():
            command = replace(command, writes=(*command.writes, *files))
    return command


def _substitutions(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        if (one := waiting.pop()).type in _APART:
            yield one
        else:
            waiting += reversed(one.named_children)


def _expanded(word: str, variables: Mapping[str, str]) -> list[str]:
    """Fill in the variables that the script itself has set, and take off the quotes."""

    def value(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[2]) or found[3] or found[0]

    if (listed := _LIST.fullmatch(word)) and (name := listed[1] or listed[2]) in variables:
        return variables[name].split()
    word = word.replace("\\\n", "")
    try:
        return shlex.split(word if word[:1] == "'" else VARIABLE.sub(value, word)[:_LONGEST])
    except ValueError:
        return [word]


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
