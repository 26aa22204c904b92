"""The steps of `why`, as its user is told of them, each with the probes that it usually takes."""

from firstbad.model.listener import steps

SHOW, WORK, CHANGE, CODE, UPGRADE = steps(
    ("making the fault show", 2),
    ("looking for where it works", 3),
    ("finding the change that matters", 7),
    ("finding the function", 8),
    ("looking for an upgrade", 3),
)
