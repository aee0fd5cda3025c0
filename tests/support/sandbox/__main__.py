"""Open a shell in a sandbox where Fleetgate serves the examples through three proxies."""

from tests.support.sandbox import playground, shell, state

WELCOME = """
The examples are applied. An echo server answers for any Service with a selector. Try:

  kubectl get gateways,httproutes,ingresses
  curl -H 'Host: shop.example.com' $PROXY/beta
  fleetgate status
  fleetgate explain http://shop.example.com/beta

docs/tutorial.md goes on from here.
Logs are in {folder}/*/output.log. Leaving this shell stops everything.
"""


async def play(ground):
    await ground.fleetgate.cli("wait", "httproute/shop", "ingress/blog")
    print(WELCOME.format(folder=state.folder()), flush=True)
    proxy = ground.fleet.proxies[0]
    await shell.run(ground.kube, ground.fleetgate, PROXY=f"{proxy.name}:{proxy.http_port}")


if __name__ == "__main__":
    playground.main(play, __doc__)
