"""A real DB-less Kong, from PATH, that starts with no config."""

import contextlib
import functools
import json
import os
import re
import shutil
import subprocess

import psutil

from controlplane.proxies.kong import plugin_files
from tests.support.sandbox import network, pki
from tests.support.sandbox.proxy import Proxy
from tests.support.sandbox.waiting import eventually

STREAM_OPTIONS = {"tcp": "", "tls": " ssl", "udp": " udp"}

# Options of `Kong`. With FLEETGATE_NO_LUA set, the tests of routing and filters run on such a one.
WITHOUT_LUA = {"live": True, "runs_lua": False}
UNDER_TEST = WITHOUT_LUA if os.environ.get("FLEETGATE_NO_LUA") else {}

# Loads Kong's own module by the path that is left without the folder that shadows it.
ALTERED_MODULE = """
local module = dofile(package.searchpath(..., (package.path:gsub("[^;]*/lua/%?%.lua;", function(entry)
  return entry:find("{folder}", 1, true) and "" or entry
end))))
{alteration}
return module
"""


def is_installed():
    return shutil.which("kong") is not None


@functools.cache
def release():
    """Of the Kong on PATH, as in (3, 9). None if it is broken, which starting it will explain."""
    try:
        said = subprocess.run(["kong", "version"], capture_output=True, text=True).stdout
    except OSError:
        return None
    found = re.search(r"(\d+)\.(\d+)", said)
    return found and (int(found[1]), int(found[2]))


def is_before(major, minor):
    return release() is not None and release() < (major, minor)


class Kong(Proxy):
    dialect = "kong"
    status_port = 8100

    def __init__(
        self,
        flavour="traditional_compatible",
        workers=1,
        *,
        live=False,
        runs_lua=True,
        admin_tls=True,
        admin_mtls=False,
        stream=None,
        http_ports=(8000,),
        https_ports=(8443,),
        env=None,
        address=None,
    ):
        super().__init__(address, http_ports, https_ports)
        self.flavour, self.workers, self.live = flavour, workers, live
        self.admin_port = 8444 if admin_tls else 8001
        self.prefix = self.folder / "prefix"
        self.argv = ["kong", "start"]
        self.release = release()
        # Before 3.6, a plain port with this option speaks nothing but HTTP/2.
        plain = "" if is_before(3, 6) else " http2"
        identity = pki.issue(self.address, pki.ADMIN_SERVER_NAME)
        settings = {
            "prefix": self.prefix,
            "database": "off",
            "anonymous_reports": "off",
            "router_flavor": flavour,
            "nginx_daemon": "off",
            "nginx_worker_processes": workers,
            "proxy_listen": self._listen(
                [(port, plain) for port in http_ports] + [(port, " http2 ssl") for port in https_ports]
            ),
            "stream_listen": self._listen(
                (port, STREAM_OPTIONS[protocol])
                for protocol, ports in (stream or {}).items()
                for port in ports
            ),
            "admin_listen": self._listen([(self.admin_port, " ssl" if admin_tls else "")]),
            "status_listen": self._listen([(self.status_port, "")]),
            "admin_gui_listen": "off",
            "dns_resolver": "127.0.0.1",
            "nginx_admin_client_max_body_size": "256m",
            "nginx_admin_client_body_buffer_size": "256m",
            **dict.fromkeys(("proxy_access_log", "proxy_stream_access_log"), "off"),
            "admin_access_log": self.log_file,
            **dict.fromkeys(("proxy_error_log", "proxy_stream_error_log", "admin_error_log"), self.log_file),
            # Given a certificate, Kong does not spend its start on making RSA keys.
            **dict.fromkeys(("ssl_cert", "admin_ssl_cert"), identity.cert_file),
            **dict.fromkeys(("ssl_cert_key", "admin_ssl_cert_key"), identity.key_file),
        }
        if live:
            plugin_files.write(self.folder / "lua")
            settings["plugins"] = "bundled,fleetgate"
            settings["lua_package_path"] = f"{self.folder}/lua/?.lua;;"
        if not runs_lua:
            settings["untrusted_lua"] = "off"
        if admin_mtls:
            settings["nginx_admin_ssl_client_certificate"] = pki.ca_file()
            settings["nginx_admin_ssl_verify_client"] = "on"
        self.env = {f"KONG_{name.upper()}": value for name, value in settings.items()} | (env or {})
        client = pki.issue("client.test") if admin_mtls else None
        self._open_admin("https" if admin_tls else "http", pki.client_context(client))

    def alter_module(self, name, alteration):
        """Before Kong starts, has it run some Lua on one of its own modules, as `module`."""
        file = self.folder / "lua" / f"{name.replace('.', '/')}.lua"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(ALTERED_MODULE.format(folder=self.folder, alteration=alteration))
        self.env["KONG_LUA_PACKAGE_PATH"] = f"{self.folder}/lua/?.lua;;"

    async def start(self):
        shutil.rmtree(self.prefix, ignore_errors=True)  # Else Kong returns with its last config.
        await super().start()
        await self.until(self.config_hash)
        return self

    async def kill(self):
        """Return only once the workers have gone too, and with them the listening sockets."""
        family = psutil.Process(self.pid).children(recursive=True) if self.running else []
        await super().kill()
        await eventually(lambda: not any(member.is_running() for member in family))

    def deltas_taken(self):
        return self.logs.count('"POST /fleetgate/delta HTTP/1.1" 200')

    def worker_processes(self):
        found = []
        for child in psutil.Process(self.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [child] * " ".join(child.cmdline()).startswith("nginx: worker process")
        return found

    async def config_hash(self):
        response = await self.admin.get("/status")
        return response.raise_for_status().json()["configuration_hash"]

    async def load(self, config, hash=None):
        """A live Kong can be told the config's hash."""
        body = json.dumps(config) if isinstance(config, dict) else config
        if hash and self.live:
            headers = {"Content-Type": "application/json"}
            return await self.admin.post(f"/fleetgate/config?hash={hash}", content=body, headers=headers)
        headers = {"Content-Type": "text/yaml"}
        return await self.admin.post("/config?flatten_errors=1", content=body, headers=headers)

    def _listen(self, listeners):
        listed = (network.authority(self.address, port) + options for port, options in listeners)
        return ", ".join(listed) or "off"
