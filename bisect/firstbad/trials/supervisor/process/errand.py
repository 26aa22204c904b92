"""Run one program in a sandbox, unobserved but for its output, as the check of a bundle does."""

import os
from typing import Any

from firstbad.environments.temporary import temporary_folder
from firstbad.trials.supervisor.job import Errand
from firstbad.trials.supervisor.process.launch import launch
from firstbad.trials.supervisor.process.launchers import Command
from firstbad.trials.supervisor.process.logs import Log
from firstbad.trials.supervisor.sandbox.plan import Plan
from firstbad.trials.supervisor.setting.variables import hub_variables
from firstbad.trials.supervisor.setting.workplace import opened_workplace


def run_errand(errand: Errand) -> dict[str, Any]:
    """Return its exit code, which is None after the timeout, and its output."""
    plan = Plan(os.path.realpath(errand.folder))
    with (
        opened_workplace(plan, errand.rights, errand.around, errand.is_shipped) as place,
        temporary_folder() as records,
    ):
        variables = {**errand.variables, **hub_variables(place.hub), "FIRSTBAD_PROBE": errand.token}
        log = Log(records / "log", {})
        commands = [Command(None, errand.argv)]
        ran = launch(
            place, commands, variables, errand.folder, records, lambda _: log, errand.timeout
        )
        return {
            "code": ran.started[0].code,
            "output": (records / "log").read_text(errors="replace"),
        }
