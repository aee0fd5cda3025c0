"""Moves the running program into the sandbox's namespaces."""

import os
import sys
import tempfile
from pathlib import Path

from tests.support.sandbox import linux, network, state, tools

REPOSITORY = Path(__file__).parents[3]


def is_entered():
    """Whether a sandbox was made for this very process, and not for one that started it."""
    return state.is_inside() and os.getppid() == 1


def enter(programs=tools.FOR_TESTS):
    """Start this program again inside a new sandbox. Returns only once it is there."""
    if not is_entered():
        execute([sys.executable, *sys.orig_argv[1:]], programs)


def execute(command, programs=tools.FOR_TESTS):
    """Replace this process with one that runs the command in a new sandbox."""
    tools.install(programs)
    sys.stdout.flush()
    # A run starts Python hundreds of times, and each would compile every import again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # A fresh interpreter, because only a process with one thread may make a user namespace.
    launcher = f"import sys; sys.path.insert(0, {str(REPOSITORY)!r}); import tests.support.sandbox.init"
    launcher += "; tests.support.sandbox.init.main(sys.argv[1:])"
    os.execv(sys.executable, [sys.executable, "-c", launcher, *command])


def isolate():
    """Give the calling thread, and all it starts, a network and a state folder of their own."""
    linux.unshare(linux.NETWORK | linux.MOUNTS)
    linux.mount("none", "/", flags=linux.RECURSIVELY_PRIVATE)
    os.environ[state.FOLDER] = str(_make_state_folder())
    _shadow("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
    _shadow("/etc/resolv.conf", "nameserver 127.0.0.1\n")
    # Only root exists here, and nginx, also the one behind Kong's command line, hands its files to these.
    names = ("root", "nobody", "nogroup", "kong")
    _shadow("/etc/passwd", "".join(f"{name}:x:0:0::{Path.home()}:/bin/sh\n" for name in names))
    _shadow("/etc/group", "".join(f"{name}:x:0:\n" for name in names))
    network.bring_up()


def _make_state_folder():
    if kept := os.environ.get("FLEETGATE_KEEP"):
        Path(kept).mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="run-", dir=kept)).resolve()
    # In memory, so that it goes with the last process however the run ends.
    folder = tools.CACHE / "run"
    folder.mkdir(parents=True, exist_ok=True)
    linux.mount("tmpfs", folder, "tmpfs")
    return folder


def _shadow(target, text):
    private = state.folder() / Path(target).name
    private.write_text(text)
    if Path(target).exists():
        linux.mount(private, target, flags=linux.BIND)
