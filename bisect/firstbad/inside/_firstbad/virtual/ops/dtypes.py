import torch
from ..patching import VERSION


def rule_for(name):
    return None


def lacks_what_the_cpu_lacks(n):
    return True


def kernel_of(name, said):
    return said.split('"')[1]


def not_implemented(kernel, n):
    return RuntimeError(f"\"{kernel}\" not implemented for '{n}'")
