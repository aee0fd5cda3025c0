"""Run the upstream Gateway API conformance suite against Fleetgate and real proxies."""

import argparse
import asyncio
import shutil
import sys

from tests.conformance import build, kubelet, suite
from tests.conformance.deployer import Deployer
from tests.support.sandbox import kong, manifests, namespace, process, shell, tools
from tests.support.sandbox.cluster import Cluster
from tests.support.sandbox.fleet import Fleet
from tests.support.sandbox.fleetgate import Fleetgate
from tests.support.sandbox.kube import Kube

SUITE_NAMESPACES = [f"gateway-conformance-{name}" for name in ("infra", "app-backend", "web-backend")]


def parse_options():
    parser = argparse.ArgumentParser("python -m tests.conformance", description=__doc__)
    add = parser.add_argument
    many = {"type": lambda text: text.split(","), "action": "extend", "default": [], "metavar": "A,B"}
    add("--proxy", choices=suite.PROFILES, default="kong" if kong.is_installed() else "caddy")
    add("--router", choices=("expressions", "traditional_compatible", "traditional"), default="expressions")
    add("--no-plugin", action="store_true", help="run Kong without the fleetgate plugin")
    add("--profiles", **many, help="of http, grpc, tls, tcp and udp (default: all that the proxy has)")
    add("--core", action="store_true", help="leave out extended features")
    add("--tests", **many, help="only these tests, by name or regular expression")
    add("--features", **many, help="also try these, which the GatewayClass does not claim")
    add("--wait", type=int, metavar="SECONDS", help="give up on each condition sooner than the suite would")
    add("--then", metavar="COMMAND", help="keep the tests' objects, and run this shell command afterwards")
    options = parser.parse_args()
    if unknown := set(options.profiles) - suite.FEATURE_PREFIXES.keys():
        parser.error(f"--profiles: there is no profile called {min(unknown)}")
    if options.proxy == "kong" and not kong.is_installed():
        parser.error("--proxy kong: kong is not on PATH")
    options.mode = "caddy" if options.proxy == "caddy" else f"kong-{options.router}"
    options.has_plugin = options.proxy == "kong" and not options.no_plugin
    options.mode += "-plugin" if options.has_plugin else ""
    return options


async def main(options):
    logs = build.MODULE / "logs" / options.mode
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)
    is_whole = not (options.profiles or options.core or options.tests or options.features or options.then)
    report = build.MODULE / "reports" / f"{options.mode}.yaml" if is_whole else logs / "report.yaml"
    report.parent.mkdir(exist_ok=True)
    # `retry`, which only a Kong with the plugin claims, is not in the standard channel.
    channel = "experimental" if options.has_plugin else "standard"
    try:
        async with Cluster(build.CRDS[channel]) as cluster, asyncio.TaskGroup() as tasks:
            kube = Kube(cluster)
            deployer = Deployer(kube, options.proxy, options.router, live=options.has_plugin)
            stand_ins = [tasks.create_task(kubelet.run(kube)), tasks.create_task(deployer.run())]
            await cluster.start_controllers()
            passed = await run_against_fleetgate(options, kube, deployer, report, logs)
            for task in stand_ins:
                task.cancel()
    finally:
        for program in process.started:
            shutil.copyfile(program.log_file, logs / f"{program.name}.log")
    if kongs := [each for each in process.started if isinstance(each, kong.Kong) and each.live]:
        print(f"{len(kongs)} Kongs with the plugin took {sum(each.deltas_taken() for each in kongs)} deltas")
    print(f"Report: {report}\nLogs: {logs}")
    return passed


async def run_against_fleetgate(options, kube, deployer, report, logs):
    # The default fleet serves no Gateway here. It tells Fleetgate which dialect's features to claim.
    fleet = Fleet(kube)
    await fleet.publish(await deployer.make_proxy().start())
    await kube.apply(
        manifests.gateway_class(suite.GATEWAY_CLASS, annotations={"fleetgate.io/fleet": "per-gateway"})
    )
    flags = [*fleet.flags, "--gateway-fleet-namespaces", ",".join(SUITE_NAMESPACES)]
    flags.append("--configmap-label-selector=")  # The suite's CA ConfigMaps carry no label.
    flags.append("--enable-controller-gwapi-listenerset")
    async with Fleetgate(kube, *flags) as fleetgate:
        await kube.wait_for("GatewayClass", suite.GATEWAY_CLASS, "Accepted")
        status = (await kube.get("GatewayClass", suite.GATEWAY_CLASS))["status"]
        claimed = [feature["name"] for feature in status.get("supportedFeatures", ())]
        passed = await suite.run(suite.arguments(options, claimed, report), kube.cluster.kubeconfig, logs)
        if options.then:
            await shell.run(kube, fleetgate, options.then)
    return passed


if __name__ == "__main__":
    chosen = parse_options()
    build.build()
    namespace.enter([*tools.FOR_A_CLUSTER, "curl"])
    sys.exit(0 if asyncio.run(main(chosen)) else 1)
