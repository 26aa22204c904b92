# /// script
# dependencies = ["torch", "numpy", "accelerate", "psutil"]
#
# [tool.firstbad]
# title = "Neither a rank nor its launcher listens beyond loopback"
# package = "torch"
# ranks = 2
# ///
import ipaddress
import socket
import sys

import psutil
import torch
import torch.distributed as dist


def listening(process):
    # psutil 6 renamed the method.
    connections = getattr(process, "net_connections", None) or process.connections
    return [each.laddr for each in connections("tcp") if each.status == psutil.CONN_LISTEN]


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
assert total.item() == 2, "launch this script with two ranks"

me = psutil.Process()
with socket.create_server(("127.0.0.1", 0)) as canary:
    # Without a launcher, the parent is the supervisor, which the sandbox hides.
    addresses = listening(me) + ([] if sys.argv[1] == "direct" else listening(me.parent()))
    assert canary.getsockname() in addresses, "this check cannot see listening sockets"
exposed = [address for address in addresses if not is_loopback(address.ip)]
dist.barrier()  # no socket closes before every rank has looked
assert not exposed, f"listening on {exposed}"
dist.destroy_process_group()
