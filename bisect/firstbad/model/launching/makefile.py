"""The shell text that `make` would run, as far as a plain Makefile tells."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

_SETTING = re.compile(r"(?:export +)?(\w+) *[:?]*= *(.*)")
_RULE = re.compile(r"([^\s:#][^:#]*)::?([^;#]*)(?:;(.*))?")
_DEEPEST = 5
_LONGEST = 10_000


def recipes_for(text: str, arguments: Sequence[str]) -> str:
    """Take those of the goals and their prerequisites, or all if a goal has no rule of its own."""
    lines = re.sub(r"\\\n\s*", " ", text).split("\n")
    settings = [one for line in (*lines, *arguments) if (one := _SETTING.fullmatch(line))]
    variables = {"MAKE": "make"} | {one[1]: one[2].partition("#")[0].strip() for one in settings}
    needs: dict[str, list[str]] = defaultdict(list)
    recipes: list[tuple[list[str], str]] = []
    targets: list[str] = []
    for line in (_filled(line, variables) for line in lines):
        if line.startswith("\t"):
            recipes.append((targets, line))
        elif not _SETTING.fullmatch(line) and (rule := _RULE.match(line)):
            targets = rule[1].split()
            recipes.append((targets, rule[3] or ""))
            for target in targets:
                needs[target] += rule[2].split()
    goals = [word for word in arguments if not re.match(r"-|\w+=|\d+$", word)]
    goals = goals or re.findall(r"(?m)^\.DEFAULT_GOAL *:?= *(\S+)", text)
    goals = goals or [one for one in needs if one[0] != "."][:1]
    is_plain = all(goal in needs for goal in goals)
    for goal in goals:  # it grows
        goals += [one for one in needs.get(goal, ()) if one not in goals]
    exported = [
        f"export {one[1]}={variables[one[1]]}" for one in settings if one[0].startswith("export ")
    ]
    wanted = (
        line for made, line in recipes if not is_plain or {*made} & {*goals} or "%" in "".join(made)
    )
    # Each line has a shell of its own.
    commands = (line.lstrip("\t @+-").replace("$$", "$") for line in wanted)
    return "\n".join([*exported, *(f"(\n{one}\n)" for one in commands if one and one[0] != "#")])


def _filled(line: str, variables: Mapping[str, str]) -> str:
    for _ in range(_DEEPEST):
        line = re.sub(
            r"(?<!\$)\$[({](\w+)[)}]", lambda found: variables.get(found[1], found[0]), line
        )[:_LONGEST]
    return line
