"""The sandbox's addresses. Every address in its ranges is local, and nothing else has a route."""

import contextlib
import ipaddress
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.sandbox import state

HOST = "10.0.0.1"
HOST6 = "fd00:f1ee::1"
SERVICE_RANGE = "10.96.0.0/14"
LOOPBACK_INDEX = 1
LOCAL_TABLE = 255

_addresses = ipaddress.ip_network("10.128.0.0/9").hosts()
_addresses6 = ipaddress.ip_network("fd00:f1ee::1:0:0/96").hosts()


def address():
    """Return an IPv4 address that this run has not used."""
    state.require_sandbox()
    return str(next(_addresses))


def address6():
    state.require_sandbox()
    return str(next(_addresses6))


def free_port():
    with socket.create_server(("", 0)) as listener:
        return listener.getsockname()[1]


def authority(host, port):
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def add_host(name, host_address):
    """Make a name resolve, in the sandbox's private /etc/hosts."""
    with (state.folder() / "hosts").open("a") as hosts:
        hosts.write(f"{host_address} {name}\n")


def bring_up():
    """Set up a new, empty network namespace."""

    def configure(netlink):
        netlink.link("set", index=LOOPBACK_INDEX, state="up")
        netlink.addr("add", index=LOOPBACK_INDEX, address=HOST, prefixlen=8)
        netlink.addr("add", index=LOOPBACK_INDEX, address="192.0.2.1", prefixlen=24)
        if has_ipv6():
            netlink.addr("add", index=LOOPBACK_INDEX, address=HOST6, prefixlen=128)
            netlink.route("add", dst="fd00:f1ee::/64", type="local", oif=LOOPBACK_INDEX, table=LOCAL_TABLE)

    set_option("ipv4/ip_forward", 1)
    keep_queued_connections()
    if has_ipv6():
        set_option("ipv6/ip_nonlocal_bind", 1)
        set_option("ipv6/conf/all/forwarding", 1)
        set_option("ipv6/conf/default/accept_dad", 0)
    with_netlink(configure)


def keep_queued_connections():
    """Caddy replaces its sockets at each load, and the kernel would reset what is queued on them."""
    with contextlib.suppress(FileNotFoundError):  # Before Linux 5.14.
        set_option("ipv4/tcp_migrate_req", 1)


def has_ipv6():
    return Path("/proc/sys/net/ipv6").exists()


def set_option(name, value):
    Path("/proc/sys/net", name).write_text(str(value))


def with_netlink(action):
    """Call `action` with a netlink socket in the calling thread's network namespace."""
    from pyroute2 import IPRoute  # Slow to import, and most test runs never get here.

    def call():
        with IPRoute() as netlink:
            return action(netlink)

    # pyroute2 runs an event loop of its own. A new thread inherits the caller's namespace.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()
