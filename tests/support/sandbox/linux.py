"""The system calls for namespaces, which Python 3.11 does not wrap."""

import ctypes
import os

MOUNTS = 0x00020000
USERS = 0x10000000
PIDS = 0x20000000
NETWORK = 0x40000000

BIND = 0x1000
RECURSIVELY_PRIVATE = 0x4000 | 0x40000

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None, use_errno=True)


def unshare(kinds):
    _call("unshare", kinds)


def setns(descriptor, kind):
    _call("setns", descriptor, kind)


def mount(source, target, filesystem="", flags=0):
    paths = (os.fsencode(part) for part in (source, target, filesystem))
    _call("mount", *paths, ctypes.c_ulong(flags), None)


def signal_on_parent_death(number):
    _call("prctl", _PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def _call(name, *arguments):
    if getattr(_libc, name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
