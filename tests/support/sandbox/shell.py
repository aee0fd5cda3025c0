"""A shell in which kubectl, curl and fleetgate talk to the sandbox."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from tests.support.sandbox import process, tools


async def run(kube, fleetgate, command=None, **variables):
    """Run one command, or with none leave the terminal to the user. Returns the exit code."""
    programs = process.workdir("bin")
    for name in ("kubectl", "curl"):
        (programs / name).symlink_to(tools.path(name))
    environment = {
        **os.environ,
        **fleetgate.client_env,
        "KUBECONFIG": str(kube.cluster.kubeconfig),
        "KUBECACHEDIR": str(process.workdir("kubectl")),
        "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PS1": "(sandbox) $ ",
        **variables,
    }
    # Without the user's start-up files, which may well point KUBECONFIG at a real cluster.
    arguments = ["bash", "--norc", "--noprofile", *(["-c", command] if command else [])]
    return await asyncio.to_thread(subprocess.call, arguments, env=environment)
