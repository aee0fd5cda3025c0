"""Builds the suite and its echo server into the user's cache, once for each version of them."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock

from tests.support.sandbox import tools

MODULE = Path(__file__).parent
_SOURCES = ("go.mod", "go.sum", "conformance_test.go")
_DIGEST = hashlib.sha256(b"".join((MODULE / name).read_bytes() for name in _SOURCES)).hexdigest()

FOLDER = tools.CACHE / "conformance" / _DIGEST[:16]
SUITE = FOLDER / "suite"
ECHO = FOLDER / "echo"
# The suite accepts only the CRDs of its own version, and all of one channel.
CRDS = {channel: FOLDER / f"{channel}-crds" for channel in ("standard", "experimental")}


def build():
    complete = FOLDER / ".complete"
    with filelock.FileLock(tools.CACHE / "conformance.lock"):
        if complete.exists() and all(each.exists() for each in CRDS.values()):
            return
        print("Building the conformance suite; the first time takes minutes", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        # Vetting would read every dependency a second time.
        _go("test", "-c", "-vet=off", "-ldflags=-w", "-o", SUITE, ".")
        _go("build", "-ldflags=-w", "-o", ECHO, "sigs.k8s.io/gateway-api/conformance/echo-basic")
        upstream = Path(_go("list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"))
        for channel, folder in CRDS.items():
            folder.mkdir(exist_ok=True)
            for definition in (upstream / "config/crd" / channel).glob("gateway.networking.k8s.io_*.yaml"):
                shutil.copyfile(definition, folder / definition.name)
        complete.touch()


def _go(*arguments):
    environment = {**os.environ, "CGO_ENABLED": "0"}
    command = [tools.path("go"), *arguments]
    return subprocess.check_output(command, cwd=MODULE, env=environment, text=True).strip()
