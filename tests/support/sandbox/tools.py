"""The programs that the sandbox runs, installed from conda-forge into the user's cache."""

import asyncio
import shutil
import sys

import platformdirs

CACHE = platformdirs.user_cache_path("fleetgate")

PACKAGES = {
    "etcd": ("etcd", "3.4.16"),
    "kube-apiserver": ("kubernetes-server", "1.34.3"),
    "kube-controller-manager": ("kubernetes-server", "1.34.3"),
    "kubectl": ("kubernetes-client", "1.34.3"),
    "caddy": ("caddy", "2.11.2"),
    "redis-server": ("redis-server", "8.8.0"),
    "redis-cli": ("redis-server", "8.8.0"),
    "helm": ("kubernetes-helm", "4.2.0"),
    "grpcurl": ("grpcurl", "1.9.3"),
    "prometheus": ("prometheus", "2.34.0"),
    "buf": ("buf", "1.66.0"),
    "curl": ("curl", "8.23.0"),
    "go": ("go-nocgo", "1.26.3"),
}
# No result depends on which version of these runs, so the machine's own will do.
TAKEN_FROM_PATH = {"curl", "go"}

FOR_A_CLUSTER = ("etcd", "kube-apiserver", "kubectl", "caddy", "redis-server")
FOR_TESTS = (*FOR_A_CLUSTER, "helm", "grpcurl", "prometheus", "buf", "curl")


def path(program):
    """Return where a program is, installing it first if need be."""
    if found := _on_path(program):
        return found
    install([program])
    return str(_prefix(*PACKAGES[program]) / "bin" / program)


def available(program):
    return program in PACKAGES or shutil.which(program) is not None


def install(programs):
    """Install whichever of these programs the cache lacks. That needs the machine's network."""
    wanted = {PACKAGES[program] for program in programs if not _on_path(program)}
    if all(_is_installed(*package) for package in wanted):
        return
    import filelock  # Imported late, like rattler: a warm cache should cost a test run nothing.

    with filelock.FileLock(CACHE / "install.lock"):
        for name, version in sorted(wanted):
            if not _is_installed(name, version):
                print(f"Installing {name} {version} into {CACHE}", file=sys.stderr, flush=True)
                asyncio.run(_install(name, version))


def _on_path(program):
    return shutil.which(program) if program in TAKEN_FROM_PATH else None


def _prefix(name, version):
    return CACHE / "tools" / f"{name}-{version}"


def _is_installed(name, version):
    return (_prefix(name, version) / ".complete").exists()


async def _install(name, version):
    import rattler

    prefix = _prefix(name, version)
    shutil.rmtree(prefix, ignore_errors=True)
    records = await rattler.solve(
        ["conda-forge"], [f"{name} =={version}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
    (prefix / ".complete").touch()
