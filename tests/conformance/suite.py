"""Chooses what the suite runs, runs it, and tells each test's result as it ends."""

import asyncio
import re
import time
from collections import defaultdict
from importlib.metadata import version

from tests.conformance import build
from tests.conformance.deployer import ASSIGNABLE
from tests.support.sandbox.process import Process

GATEWAY_CLASS = "fleetgate"
PROFILES = {"kong": ("http", "grpc", "tls", "tcp", "udp"), "caddy": ("http", "grpc")}
# The suite runs every test that the features allow, whatever the profiles, which only shape its report.
FEATURE_PREFIXES = {
    "http": ("HTTPRoute", "BackendTLSPolicy", "GatewayBackendClientCertificate"),
    "grpc": ("GRPCRoute",),
    "tls": ("TLSRoute",),
    "tcp": ("TCPRoute",),
    "udp": ("UDPRoute",),
}
WAITS = (
    *("GatewayMustHaveAddress", "GatewayMustHaveCondition", "GatewayStatusMustHaveListeners"),
    *("GatewayListenersMustHaveConditions", "ListenerSetMustHaveCondition", "RouteMustHaveParents"),
    *("ListenerSetListenersMustHaveConditions", "HTTPRouteMustNotHaveParents", "DefaultTestTimeout"),
    *("HTTPRouteMustHaveCondition", "TLSRouteMustHaveCondition", "TCPRouteMustHaveCondition"),
    *("UDPRouteMustHaveCondition", "MaxTimeToConsistency", "LatestObservedGenerationSet"),
)
_SPEAKER = re.compile(r"\x16(?:=== \w+|--- \w+:) +(?:TestConformance/?(\w*))?")
_RESULT = re.compile(r"\x16--- (PASS|FAIL|SKIP): TestConformance/(\w+) \((.*)\)")


def arguments(options, claimed_features, report):
    profiles = options.profiles or PROFILES[options.proxy]
    flags = {
        "gateway-class": GATEWAY_CLASS,
        "conformance-profiles": ",".join(f"GATEWAY-{profile.upper()}" for profile in profiles),
        "mode": options.mode,
        "report-output": report,
        "organization": "Fleetgate",
        "project": "fleetgate",
        "version": f"v{version('fleetgate')}",
        "url": "https://fleetgate.invalid",
        "contact": "the Fleetgate maintainers",
        "usable-address": ASSIGNABLE[10],
        "unusable-address": "198.51.100.1",
        "cleanup-base-resources": "false",
        "cleanup-test-resources": "false" if options.then else "true",
        "test.v": "test2json",
        "test.parallel": 4,
    }
    if options.core or options.profiles or options.features:
        others = tuple(p for name, kinds in FEATURE_PREFIXES.items() if name not in profiles for p in kinds)
        extended = [] if options.core else [name for name in claimed_features if not name.startswith(others)]
        flags["supported-features"] = ",".join(["Gateway", *extended, *options.features])
    if options.tests:
        flags["test.run"] = f"TestConformance/^({'|'.join(options.tests)})$"
    if options.wait:
        waits = [f"{name}:{options.wait}" for name in WAITS]
        flags["timeout-config-overrides"] = ";".join([*waits, f"NamespacesMustBeReady:{4 * options.wait}"])
    return [f"-{name}={value}" for name, value in flags.items()]


async def run(suite_arguments, kubeconfig, logs):
    """Return whether the suite passed. Each failed test's output goes to a file in `logs`."""
    started = time.monotonic()
    said, results, speaker = defaultdict(list), defaultdict(list), ""
    async with Process("suite", [build.SUITE, *suite_arguments], {"KUBECONFIG": kubeconfig}) as suite:
        async for line in _lines(suite):
            if switched := _SPEAKER.match(line):
                speaker = switched[1] or ""
            said[speaker].append(line.lstrip("\x16"))
            if ended := _RESULT.match(line):
                result, test, duration = ended.groups()
                results[result].append(test)
                if result != "SKIP":
                    print(f"{result} {test} ({duration})", flush=True)
                if result == "FAIL":
                    (logs / f"FAILED-{test}.log").write_text("".join(said[test]))
        passed = await suite.wait() == 0
    if not results["PASS"] and not results["FAIL"]:
        print("".join(said[""][-30:]), "No test ran.", sep="")
        return False
    print(
        f"\n{len(results['PASS'])} passed, {len(results['FAIL'])} failed and {len(results['SKIP'])} "
        f"skipped for features not chosen or not claimed, in {time.monotonic() - started:.0f} s"
    )
    for test in results["FAIL"]:
        print(f"  {logs}/FAILED-{test}.log")
    return passed


async def _lines(program):
    partial = b""
    with program.log_file.open("rb") as log:
        while True:
            was_running = program.running
            *whole, partial = (partial + log.read()).split(b"\n")
            for line in whole:
                yield line.decode(errors="replace") + "\n"
            if not was_running:
                return
            await asyncio.sleep(0.2)
