"""The sandbox as a pytest plugin."""

import contextlib
import functools

import pytest

from tests.support.kong_versions import skip_unless_live
from tests.support.sandbox import crds, kic, kong, process, state
from tests.support.sandbox.api_proxy import ApiProxy
from tests.support.sandbox.caddy import Caddy
from tests.support.sandbox.cluster import Cluster
from tests.support.sandbox.echo import Echo
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import Fleetgate
from tests.support.sandbox.redis_server import RedisServer

NO_KONG = "kong is not on PATH"
NO_KIC = f"{kic.PROGRAM} is not on PATH"
MARKERS = (
    "kong: needs a real Kong on PATH",
    "kic: needs a real Kong Ingress Controller on PATH",
    "upstream_crds: needs the upstream CRDs' defaults or validation",
    "online: needs a package registry, which the sandbox cannot reach",
)


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_collection_modifyitems(items):
    unmet = {
        "kong": not kong.is_installed() and NO_KONG,
        "kic": not kic.is_installed() and NO_KIC,
        "upstream_crds": not crds.upstream_folder() and f"{crds.FOLDER_VARIABLE} is not set",
        "online": state.is_inside() and f"run {state.MODE}=off pytest -m online",
    }
    for item in items:
        for marker, reason in unmet.items():
            if reason and item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=reason))


def pytest_runtest_logstart():
    process.started[:] = [program for program in process.started if program.running]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(state.Outside):
        report.outcome = "skipped"
        report.longrepr = (report.location[0], report.location[1], "the sandbox is turned off")
    if report.failed:
        for program in process.started:
            if not program.name.startswith(("etcd", "kube-apiserver")):
                report.sections.append((f"Last lines of {program.name}", program.last_lines()))
    return report


@pytest.fixture(scope="session")
async def cluster():
    async with Cluster() as started:
        yield started


@pytest.fixture
async def kube(cluster):
    async with cluster.scope() as scoped:
        yield scoped


@pytest.fixture
def fleet(kube):
    return Fleet(kube)


@pytest.fixture
async def api_proxy(cluster):
    async with ApiProxy(cluster) as started:
        yield started


@pytest.fixture
async def redis_server():
    async with RedisServer() as started:
        yield started


@pytest.fixture
async def start_kong():
    async with _starter(_kong_or_skip) as start:
        yield start


@pytest.fixture
async def start_caddy():
    async with _starter(Caddy) as start:
        yield start


@pytest.fixture
async def start_echo():
    async with _starter(Echo) as start:
        yield start


@pytest.fixture
async def start_fleetgate(kube):
    async with _starter(functools.partial(Fleetgate, kube)) as start:
        yield start


@pytest.fixture
async def start_kic(kube):
    if not kic.is_installed():
        pytest.skip(NO_KIC)
    async with _starter(functools.partial(kic.Kic, kube)) as start:
        yield start


def _kong_or_skip(*arguments, **options):
    if not kong.is_installed():
        pytest.skip(NO_KONG)
    if options.get("live"):
        skip_unless_live()
    return kong.Kong(*arguments, **options)


@contextlib.asynccontextmanager
async def _starter(make):
    async with contextlib.AsyncExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_async_context(make(*arguments, **options))
