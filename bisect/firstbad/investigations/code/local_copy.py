"""Leave a package out of a command's folder, where it would hide the one under test."""

import re
from dataclasses import replace

from firstbad.environments.source.wheels import modules_in
from firstbad.investigations.core.session import Session
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate


def without_local_copy(session: Session, candidate: Candidate, noun: str) -> Session:
    """Find its modules by its wheel, if it has one. `noun` is what takes the copy's place."""
    repro, package = session.repro, candidate.package
    modules = (candidate.wheel and modules_in(candidate)) or [package.replace("-", "_")]
    paths = "|".join(module.replace(".", "/") for module in modules)
    inside = re.compile(rf"(\./)?(src/)?({paths})(/|\.py$)")
    kept = tuple(file for file in repro.files if not inside.match(file.name))
    if len(kept) == len(repro.files):
        return session
    if named := next(filter(inside.match, repro.command), None):
        raise BadInput(
            f"--command names {named}, which is part of {package} and would hide each {noun}'s "
            "own. Copy what it needs to another folder, and run firstbad there."
        )
    session.warn(f"This folder's own {package} is left out: each {noun}'s is used.")
    return replace(session, repro=replace(repro, files=kept))
