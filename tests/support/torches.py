"""Run a script on virtual GPUs, under a real release of torch or of a library beside it."""

import firstbad
from firstbad.commands.parts.wiring import wired
from firstbad.environments.listing.versions import eligible


def run_under(path, version, home, **options):
    if version == "newest":
        with wired("run", {"home": home}) as parts:
            releases = parts.releases.of(options.get("package", "torch"))
        version, options["as_of"] = eligible(releases, pre=False)[-1].version, "today"
    return firstbad.run(path, version, home=home, device="cpu", **options)
