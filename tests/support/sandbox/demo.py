"""Show three real proxies converge, one heal, one join, and status wait for one that hangs."""

import time

from rich.console import Console

from tests.support.sandbox import manifests, playground, shell
from tests.support.sandbox.waiting import eventually

console = Console(highlight=False, markup=False, soft_wrap=True)


async def play(ground):
    for scene in (converge, heal, join, lag):
        await scene(ground)
    console.print("\nThat is all. `make sandbox` gives you a shell in the same setting.", style="bold")


async def converge(ground):
    heading("1. The manifests in examples/ reach every proxy")
    await command(ground, "fleetgate wait httproute/shop ingress/blog")
    await command(ground, "fleetgate status")
    for proxy in ground.fleet.proxies:
        await show_request(proxy, "blog.example.com", "/", "blog")
    await command(ground, "fleetgate explain http://shop.example.com/beta")


async def heal(ground):
    proxy = ground.fleet.proxies[0]
    heading(f"2. {proxy.name} is killed and comes back empty. Nothing in the cluster changes")
    await proxy.restart()
    await show_first_answer(proxy)


async def join(ground):
    heading("3. A fourth proxy joins")
    await show_first_answer(await ground.add_proxy())
    await command(ground, "fleetgate wait httproute/shop ingress/blog")
    await command(ground, "fleetgate status")


async def lag(ground):
    frozen = ground.fleet.proxies[1]
    heading(f"4. {frozen.name} freezes, and a new route is not Programmed without it")
    frozen.freeze()
    await ground.kube.apply(manifests.httproute("sale", "shop", "public", ["sale.example.com"]))
    await show_programmed(ground, "False")
    await command(ground, "fleetgate wait httproute/sale --timeout 2s", exit_code=1)

    heading(f"5. {frozen.name} thaws")
    frozen.thaw()
    await show_programmed(ground, "True")
    for proxy in ground.fleet.proxies:
        await show_request(proxy, "sale.example.com", "/", "shop")


def heading(text):
    console.print(f"\n{text}", style="bold cyan")


async def command(ground, line, exit_code=0):
    console.print(f"\n$ {line}", style="bold")
    ended_with = await shell.run(ground.kube, ground.fleetgate, line)
    assert ended_with == exit_code, f"`{line}` exited with {ended_with}"
    console.print()


async def request(proxy, host, path, backend):
    response = await proxy.request(path, host=host)
    assert response.is_success, f"{proxy.name} answered {response.status_code} for {host}{path}"
    assert response.json()["name"] == backend
    return f"{proxy.name}: GET {host}{path} -> {response.status_code} from Service {backend}"


async def show_request(proxy, host, path, backend):
    console.print(await request(proxy, host, path, backend))


async def show_first_answer(proxy):
    started = time.monotonic()
    answer = await eventually(lambda: request(proxy, "blog.example.com", "/", "blog"))
    console.print(f"{answer}, {time.monotonic() - started:.2f} s after it started")


async def show_programmed(ground, status):
    condition = await ground.kube.wait_for("HTTPRoute", "sale", "Programmed", status)
    console.print(f"HTTPRoute sale: Programmed={status} ({condition['reason']}) {condition['message']}")


if __name__ == "__main__":
    playground.main(play, __doc__)
