"""Show a live change, a tenant's mistake kept to itself, and a held deletion, on three real proxies."""

import asyncio
import contextlib
import json
import shlex
from collections import Counter

import httpx
from rich.console import Console

from tests.support.sandbox import manifests, playground, shell
from tests.support.sandbox.waiting import eventually

console = Console(highlight=False, markup=False, soft_wrap=True)

CATALOGUE_SIZE = 24  # A deletion is held only if it takes 20 routes or more.
WITH_CADDY = (
    "These proxies are Caddy, since Kong is not on PATH or was not asked for. One thing differs: Caddy loads "
    "its whole config for each change, where Kong with the fleetgate plugin takes only what changed."
)


async def play(ground):
    if ground.dialect == "caddy":
        console.print(f"\n{WITH_CADDY}", style="yellow")
    for scene in (converge, change, mistake, deletion, faults):
        await scene(ground)
    console.print("\nThat is all. `make sandbox` gives you a shell in the same setting.", style="bold")


async def converge(ground):
    heading("1. The manifests in examples/ reach every proxy")
    await command(ground, "fleetgate wait --strict httproute/shop ingress/blog")
    await command(ground, "fleetgate status")


async def change(ground):
    heading("2. A live change: the shop moves its canary from /beta to /next, under traffic")
    before = await updates(ground)
    async with traffic(ground, "shop.example.com"):
        await move_canary(ground, "/next")
    deltas, whole = (now - then for now, then in zip(await updates(ground), before, strict=True))
    console.print(f"The proxies took {deltas:.0f} deltas, and reloaded {whole:.0f} times.")


async def mistake(ground):
    heading("3. A tenant's mistake: the games team edits its path into a regex that does not compile")
    games = await ground.kube.new_namespace("games")
    await ground.kube.apply(
        manifests.service("arcade", namespace=games, selector={"app": "arcade"}),
        manifests.ingress(
            "arcade", "arcade", "games.example.com", "/play", "ImplementationSpecific", namespace=games
        ),
    )
    await served(ground, "games.example.com", "/play", "arcade")
    await command(ground, "fleetgate wait --strict -n games ingress/arcade")
    async with traffic(ground, "games.example.com", "/play"):
        await edit(ground, "-n games ingress/arcade", "/spec/rules/0/http/paths/0/path", "/~/play/(chess|go")
        await eventually(lambda: ground.fleetgate.metric("fleetgate_objects", state="broken"))
        await command(ground, "fleetgate wait -n games ingress/arcade --timeout 0s", exit_code=1)
        console.print(
            "\nIts last good version is still served, and the shop's next change goes out as usual."
        )
        await move_canary(ground, "/soon")
    await ground.kube.delete("Ingress", "arcade", games)


async def deletion(ground):
    heading(f"4. A held deletion: the shop has {CATALOGUE_SIZE} more routes, and someone deletes their class")
    hosts = [f"aisle-{number}.example.com" for number in range(CATALOGUE_SIZE)]
    await ground.kube.apply(manifests.httproute(it.partition(".")[0], "shop", "public", [it]) for it in hosts)
    for host in hosts:
        await served(ground, host, "/", "shop")
    async with traffic(ground, hosts[0]):
        await command(ground, "kubectl delete gatewayclass kong")
        await eventually(lambda: ground.fleetgate.metric("fleetgate_deletion_held"))
        await command(ground, "fleetgate status --check", exit_code=1)
        console.print("\nOther changes still go out.")
        await edit(ground, "ingress/blog", "/spec/rules/0/host", "news.example.com")
        console.print(await served(ground, "news.example.com", "/", "blog"))
    console.print("\nApplying the class again would end the hold. Suppose that the deletion was meant:")
    await command(ground, "fleetgate resume")
    console.print(await served(ground, hosts[0], "/", 404))


async def faults(ground):
    killed, frozen, _ = ground.fleet.proxies
    heading(f"5. Faults: {killed.name} is killed and comes back empty, and then {frozen.name} freezes")
    await killed.restart()
    console.print(await served(ground, "news.example.com", "/", "blog"))
    frozen.freeze()
    await edit(ground, "ingress/blog", "/spec/rules/0/host", "blog.example.com")
    await command(ground, "fleetgate wait ingress/blog --timeout 2s", exit_code=1)
    console.print(f"\n{frozen.name} thaws.")
    frozen.thaw()
    await command(ground, "fleetgate wait ingress/blog")


async def move_canary(ground, path):
    await edit(ground, "httproute/shop", "/spec/rules/1/matches/0/path/value", path)
    await command(ground, "fleetgate wait httproute/shop")
    console.print(await check(ground, "shop.example.com", path, "shop-canary"))


def heading(text):
    console.print(f"\n{text}", style="bold cyan")


async def command(ground, line, exit_code=0):
    console.print(f"\n$ {line}", style="bold")
    ended_with = await shell.run(ground.kube, ground.fleetgate, line)
    assert ended_with == exit_code, f"`{line}` exited with {ended_with}"


async def edit(ground, what, field, value):
    patch = json.dumps([{"op": "replace", "path": field, "value": value}])
    await command(ground, f"kubectl patch {what} --type json -p {shlex.quote(patch)}")


async def updates(ground):
    names = ("fleetgate_deltas_total", "fleetgate_pushes_total")
    return [await ground.fleetgate.metric(name, outcome="accepted") for name in names]


async def check(ground, host, path, wanted):
    """`wanted` is the name of a Service, or a status."""
    for proxy in ground.fleet.proxies:
        response = await proxy.request(path, host=host)
        got = response.json()["name"] if response.is_success else response.status_code
        assert got == wanted, f"{proxy.name} answered {host}{path} with {got}"
    answer = f"200 from Service {wanted}" if isinstance(wanted, str) else wanted
    return f"GET {host}{path} on each of {len(ground.fleet.proxies)} proxies -> {answer}"


async def served(ground, host, path, wanted):
    return await eventually(lambda: check(ground, host, path, wanted))


@contextlib.asynccontextmanager
async def traffic(ground, host, path="/"):
    answers = Counter()

    async def send(proxy):
        while True:
            try:
                answers[(await proxy.request(path, host=host)).status_code] += 1
            except httpx.TransportError:
                answers["no answer"] += 1
            await asyncio.sleep(0.05)

    async with asyncio.TaskGroup() as tasks:
        senders = [tasks.create_task(send(proxy)) for proxy in ground.fleet.proxies]
        yield
        for sender in senders:
            sender.cancel()
    failures = {answer: count for answer, count in answers.items() if answer != 200}
    console.print(
        f"\nMeanwhile {answers.total()} requests went to {host}{path}, and {sum(failures.values())} failed."
        + f" {failures}" * bool(failures),
        style="red" if failures else "green",
    )


if __name__ == "__main__":
    playground.main(play, __doc__)
