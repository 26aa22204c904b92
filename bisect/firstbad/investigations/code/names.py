"""What a definition provides and uses, by name, and which calls it accepts. Pure."""

import ast
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from firstbad.investigations.code.definitions import Definition, Function, Part

Name = tuple[str, str]
"""A place and a name in it, which is empty for a module itself.

The place is a module, `module:Class.` within a class's body, `.last` for an attribute of something
called so, or empty for an attribute of anything.
"""

_ATTRIBUTE = re.compile(rb" def (\w+)|\n(?: {4}|\t)(\w+)(?::| = )|\.(\w+)(?:: [^=\n]+)? = ")
_OWN_ATTRIBUTE = re.compile(rb"self\.(\w+)(?:: [^=\n]+)? = ")


def nodes_of(part: Part | None, ran: Collection[int] | None = None) -> list[ast.AST]:
    """List all of its nodes, or those on lines that ran."""
    nodes = [*ast.walk(part.node)] if part else []
    if ran is None:
        return nodes
    return [one for one in nodes if getattr(one, "lineno", None) in ran]


def has_run(part: Part | None, ran: Collection[int]) -> bool:
    """Whether it ran, which for a function means that it was called."""
    if not part:
        return False
    first = part.node.body[0].lineno if isinstance(part.node, Function) else part.lines.start
    return any(line in ran for line in range(first, part.lines.stop))


def module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def given_by(one: Definition, part: Part | None) -> set[Name]:
    """Name what one version of a definition provides, in each way that code can reach it."""
    if not part:
        return set()
    module = module_of(one.file)
    homes = ("",) if one.scope else (module, f".{module.rpartition('.')[2]}")
    names = {(home, name) for home in homes for name in part.names}
    if isinstance(part.node, ast.Module):
        return names | {(module, "")}
    # What a removed definition sets or holds can only be reached through its own name.
    return names | attributes_in(part.text) if one.new else names


def members_of(file: str, scope: str, part: Part) -> set[Name]:
    """Name what a statement of a class gives that class, or its instances."""
    names = (*part.names, *(name.decode() for name in _OWN_ATTRIBUTE.findall(part.text)))
    return {(f"{module_of(file)}:{scope}", name) for name in names}


def attributes_in(code: bytes) -> set[Name]:
    """Name its methods, its fields and the attributes that it sets. Parsing would be slower."""
    return {("", b"".join(found).decode()) for found in _ATTRIBUTE.findall(code)}


def used_by(user: Definition, nodes: Iterable[ast.AST]) -> set[Name]:
    found: set[Name] = set()
    file, own = user.file, module_of(user.file)
    found.add((own.rpartition(".")[0], ""))  # its package
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.update([(own, node.id), (f"{own}:{user.scope}", node.id)])
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            owner = _last_name(node.value)
            home = f"{own}:{user.scope}" if owner == "self" else f".{owner}"
            found.update([("", node.attr), (home, node.attr)])
        elif isinstance(node, ast.Import):
            found.update((one.name, "") for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = posixpath.normpath(file + "/.." * node.level).split("/") if node.level else []
            module = ".".join(filter(None, [*start, node.module]))
            for one in node.names:
                found.update([(module, ""), (module, one.name), (f"{module}.{one.name}", "")])
    return found


def signature_of(part: Part | None) -> str:
    return part.code[0] if part and isinstance(part.node, Function) else ""


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def calls_in(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.Call]]:
    return ((_last_name(node.func), node) for node in nodes if isinstance(node, ast.Call))


def called_as(one: Definition) -> str:
    return one.name.removesuffix(".__init__").rpartition(".")[2]


def takes(callee: Definition, version: Part | None, call: ast.Call) -> bool:
    """Whether one version of a function accepts a call's arguments."""
    assert version and isinstance(version.node, Function)
    parameters, is_bound = version.node.args, "@staticmethod" not in signature_of(version)
    in_order = [one.arg for one in (*parameters.posonlyargs, *parameters.args)]
    in_order = in_order[1:] if callee.scope and is_bound else in_order
    named = {one.arg for one in call.keywords}
    unknown = named - {None, *in_order, *(one.arg for one in parameters.kwonlyargs)}
    if unknown and not parameters.kwarg:
        return False
    if any(isinstance(one, ast.Starred) for one in call.args):
        return True
    required = in_order[len(call.args) : max(len(in_order) - len(parameters.defaults), 0)]
    return named.issuperset(required) and bool(parameters.vararg or len(call.args) <= len(in_order))
