"""An answer in the store. Each older shape is turned into today's here, as it is read."""

from dataclasses import dataclass
from typing import Any, Self

from firstbad.model.basics.digests import digest
from firstbad.reports.answer import Answer, Context


@dataclass(frozen=True)
class Kept:
    answer: Answer
    context: Context
    time: str = ""
    """When it was stored."""

    def written(self) -> dict[str, Any]:
        return {"answer": self.answer.to_dict()} | self.context.to_dict()

    @classmethod
    def read(cls, data: dict[str, Any]) -> Self:
        if "answer" not in data:
            data = _older_context(data) | {"answer": _older_answer(data)}
        return cls(Answer.from_dict(data["answer"]), Context.from_dict(data), data["time"])


def _older_context(data: dict[str, Any]) -> dict[str, Any]:
    """Up to format 2, the files were inside the script, which still had its secrets."""
    script = data["script"]
    lacking = {"files": script["files"], "script_digest": digest(script["script"])}
    return lacking | data | {"script": script | {"files": ()}}


def _older_answer(data: dict[str, Any]) -> dict[str, Any]:
    """Up to format 5, each command had a shape of its own, and `why` had that of `bisect`."""
    name = data["script"]["name"]
    common = {"repro": name, "warnings": data["warnings"], "probes": data.get("probes", ())}
    if data["command"] == "bisect":
        return data | common | {"blame": data}
    if data["command"] == "sweep":
        own = {
            key: data.get(f"{key}s", {}).get(name) for key in ("requirement", "measure", "spread")
        }
        ranges = {key: data[key][name] for key in ("affected", "untestable")}
        return common | own | {"ranges": ranges}
    return common | {{"qualify": "qualification", "diff": "diff"}[data["command"]]: data["result"]}
