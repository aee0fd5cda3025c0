"""A network namespace for one program that listens on every address, wired up as a pod's is."""

import contextlib
import itertools
import os

from tests.support.sandbox import linux, network

_ROUTER6 = "fe80::1"
_link_numbers = itertools.count()


class PodNetwork:
    def __init__(self, address):
        self._link = f"pod{next(_link_numbers)}"
        self._ipv4 = network.address() if ":" in address else address
        self._ipv6 = address if ":" in address else network.address6()
        with _returning_home():
            linux.unshare(linux.NETWORK)
            self._descriptor = _current_namespace()
            network.keep_queued_connections()
            if network.has_ipv6():
                network.set_option("ipv6/conf/default/accept_dad", 0)
        network.with_netlink(self._wire_outside)
        with self.entered():
            network.with_netlink(self._wire_inside)

    @contextlib.contextmanager
    def entered(self):
        """Processes and sockets made in this block, which must not await, belong to the pod."""
        with _returning_home():
            linux.setns(self._descriptor, linux.NETWORK)
            yield

    def close(self):
        # The kernel would remove the link by itself, but too late for the address to be reused.
        network.with_netlink(lambda netlink: netlink.link("del", index=self._index))
        os.close(self._descriptor)

    def _wire_outside(self, netlink):
        peer = {"ifname": "eth0", "net_ns_fd": self._descriptor}
        netlink.link("add", ifname=self._link, kind="veth", peer=peer)
        (self._index,) = netlink.link_lookup(ifname=self._link)
        netlink.link("set", index=self._index, state="up")
        # In the local table, where one address outranks the range that makes all the others local.
        route = {"oif": self._index, "table": network.LOCAL_TABLE}
        netlink.route("add", dst=f"{self._ipv4}/32", prefsrc=network.HOST, scope="link", **route)
        if network.has_ipv6():
            netlink.addr("add", index=self._index, address=_ROUTER6, prefixlen=64)
            netlink.route("add", dst=f"{self._ipv6}/128", **route)

    def _wire_inside(self, netlink):
        (index,) = netlink.link_lookup(ifname="eth0")
        netlink.link("set", index=network.LOOPBACK_INDEX, state="up")
        netlink.link("set", index=index, state="up")
        netlink.addr("add", index=index, address=self._ipv4, prefixlen=32)
        netlink.route("add", dst=f"{network.HOST}/32", oif=index, scope="link")
        netlink.route("add", dst="0.0.0.0/0", gateway=network.HOST)
        if network.has_ipv6():
            netlink.addr("add", index=index, address=self._ipv6, prefixlen=128)
            netlink.route("add", dst="::/0", gateway=_ROUTER6, oif=index)


def _current_namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def _returning_home():
    home = _current_namespace()
    try:
        yield
    finally:
        linux.setns(home, linux.NETWORK)
        os.close(home)
