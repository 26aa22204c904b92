"""`split_group`, through which device meshes make their groups once there is a `device_id`."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import torch.distributed as dist

from ...hooks import wrap
from ..patching import returning
from . import groups

_c10d = dist.distributed_c10d


def patch() -> None:
    if hasattr(_c10d, "_get_split_source"):  # there is no communicator for `new_group` to split
        _c10d._get_split_source = returning()
    real = getattr(_c10d, "split_group", None)
    wrap(_c10d, "split_group", _split)
    for module in (dist, sys.modules.get("torch.distributed.device_mesh")):
        if real and getattr(module, "split_group", None) is real:
            vars(module)["split_group"] = _c10d.split_group


def _split(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(real).bind(*args, **kwargs).arguments
    parent = given.get("parent_pg") or _c10d._get_default_group()
    nccl, lists = groups.communicator(parent), given.get("split_ranks")
    if not nccl or not lists or any(not one or len(set(one)) < len(one) for one in lists):
        return real(*args, **kwargs)
    # Releases differ in three points, which show in what their own function says and uses.
    code = inspect.unwrap(real).__code__
    unbound = "No device associated with the default pg, not safe to split any process groups"
    if unbound in code.co_consts and not _c10d._get_default_group().bound_device_id:
        raise RuntimeError(unbound)
    nccl.splits += 1
    own = next((list(one) for one in lists if nccl.rank in one), None)
    if own is None:
        return dist.GroupMember.NON_GROUP_MEMBER if "NON_GROUP_MEMBER" in code.co_names else None
    own = sorted(own) if "sorted" in code.co_names else own
    ranks = [dist.get_global_rank(parent, rank) for rank in own]
    backend = given.get("backend") or _c10d._world.pg_map[parent][0]
    group, _ = _c10d._new_process_group_helper(
        len(own),
        own.index(nccl.rank),
        ranks,
        dist.Backend(backend),
        _c10d._get_default_store(),
        f"{parent.group_name}:split:{nccl.splits}:{ranks[0]}",
        timeout=given.get("timeout") or _c10d._get_default_timeout(dist.Backend("nccl")),
        device_id=parent.bound_device_id,
        group_desc=given.get("group_desc"),
    )
    _c10d._world.pg_group_ranks[group] = {rank: at for at, rank in enumerate(ranks)}
    return group
