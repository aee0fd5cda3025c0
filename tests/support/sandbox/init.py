"""Makes the namespaces and supervises one command in them.

The runner stays outside, and its child is process 1 inside. The kernel kills that child when the
runner dies, and everything in a PID namespace when its process 1 does. So nothing outlives a run.
"""

import os
import signal
import sys
from pathlib import Path

from tests.support.sandbox import linux, namespace, state

REFUSED = """\
The sandbox needs unprivileged user, network, PID and mount namespaces, and was refused ({error}).
  Ubuntu 23.10+   sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  Debian          sudo sysctl kernel.unprivileged_userns_clone=1
  Other Linux     sudo sysctl user.max_user_namespaces=15000
  A container     start it with --privileged
  macOS, Windows  use a Linux virtual machine
FLEETGATE_SANDBOX=off runs only the tests that need no sandbox."""

FORWARDED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
AWAITED = {*FORWARDED, signal.SIGCHLD}
SENT_BY_TERMINAL = 0x80  # SI_KERNEL: the command has had its own copy of that signal.


def main(command):
    _forget_surroundings()
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    try:
        _become_root_of_new_namespaces()
        if init := os.fork():
            os._exit(_supervise(init))
        linux.signal_on_parent_death(signal.SIGKILL)
        linux.unshare(linux.MOUNTS)
        linux.mount("proc", "/proc", "proc")
        namespace.isolate()
    except OSError as error:
        sys.exit(REFUSED.format(error=error))
    try:
        child = os.posix_spawnp(command[0], command, os.environ, setsigmask=(), setsigdef=[signal.SIGPIPE])
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")
    os._exit(_supervise(child))


def _forget_surroundings():
    for name in list(os.environ):
        is_web_proxy = name.lower() in {"http_proxy", "https_proxy", "all_proxy"}
        if is_web_proxy or name.startswith(("KUBERNETES_", "CONTROLLER_")):
            del os.environ[name]
    os.environ.update({"KUBECONFIG": os.devnull, state.MODE: "inside"})


def _become_root_of_new_namespaces():
    user, group = os.geteuid(), os.getegid()
    linux.unshare(linux.USERS | linux.PIDS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def _supervise(child):
    """Pass signals on and reap orphans until the child ends; return its exit code."""
    while True:
        received = signal.sigwaitinfo(AWAITED)
        if received.si_signo in FORWARDED and received.si_code != SENT_BY_TERMINAL:
            os.kill(child, received.si_signo)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
