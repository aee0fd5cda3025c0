"""The Dockerfile, as far as it can be tried without a container engine."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sandbox.namespace import REPOSITORY

DOCKERFILE = REPOSITORY / "Dockerfile"
LINTER = "dockerfile-utils@0.16.3"

pytestmark = pytest.mark.online


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, **options)


@pytest.mark.skipif(not shutil.which("npx"), reason="npx is not on PATH")
def test_the_dockerfile_passes_its_linter():
    result = run("npx", "--yes", LINTER, "lint", "--json", DOCKERFILE)
    assert (result.returncode, json.loads(result.stdout)) == (0, []), result.stderr


@pytest.mark.timeout(900)
def test_the_install_steps_give_an_entry_point_that_takes_kics_settings(tmp_path):
    def rooted(text):
        return text.replace("/opt/", f"{tmp_path}/opt/").replace("/src", f"{tmp_path}/src")

    base = tmp_path / "bin"
    base.mkdir()
    (base / "python").symlink_to(Path(sys.executable).resolve())
    for line in DOCKERFILE.read_text().replace("\\\n", "").splitlines():
        match rooted(line).split(maxsplit=1):
            case ["FROM", _]:
                env = {"PATH": f"{base}:{os.defpath}"}
            case ["ENV", pairs]:
                env |= dict(pair.split("=", 1) for pair in pairs.replace("$PATH", env["PATH"]).split())
            case ["WORKDIR", folder]:
                workdir = Path(folder)
                workdir.mkdir()
            case ["COPY", paths] if not paths.startswith("--from"):
                *sources, target = paths.split()
                run("cp", "-r", *sources, workdir / target, cwd=REPOSITORY, check=True)
            case ["RUN", command]:
                result = run("sh", "-c", command, cwd=workdir, env=os.environ | env)
                assert result.returncode == 0, result.stderr
            case ["ENTRYPOINT", words]:
                entry_point = json.loads(words)
    shutil.rmtree(workdir)

    # As Kong's chart starts it: variables, and no arguments. It gets as far as looking for its cluster.
    env |= {"CONTROLLER_KONG_ADMIN_SVC": "kong/admin", "CONTROLLER_KUBECONFIG": str(tmp_path / "kubeconfig")}
    (tmp_path / "kubeconfig").write_text("{}")
    started = run(*entry_point, env=env, cwd="/")
    assert started.returncode == 1, started.stderr
    assert "kubeconfig" in started.stdout + started.stderr
    assert "Traceback" not in started.stderr
    assert run("fleetgate", "status", "--help", env=env, cwd="/").returncode == 0
