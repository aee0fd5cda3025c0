"""What real Kong and real Caddy have in common."""

import asyncio
import uuid

import httpx
from cryptography import x509

from tests.support.sandbox import network, pki
from tests.support.sandbox.process import Process

REQUEST_TIMEOUT = 60


class Proxy(Process):
    dialect: str
    admin_port: int

    def __init__(self, address, http_ports, https_ports):
        super().__init__(self.dialect)
        self.address = address or network.address()
        self.uid = str(uuid.uuid4())
        self.http_ports, self.https_ports = list(http_ports), list(https_ports)
        self.http_port = next(iter(http_ports), None)
        self.https_port = next(iter(https_ports), None)

    def _open_admin(self, scheme, tls_context):
        self.admin_url = f"{scheme}://{network.authority(self.address, self.admin_port)}"
        self.admin = httpx.AsyncClient(
            base_url=self.admin_url,
            verify=tls_context,
            timeout=REQUEST_TIMEOUT,
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    async def restart(self):
        """Come back at the same address with no config, as a restarted container does."""
        await self.kill()
        await self.start()

    async def request(
        self,
        path="/",
        *,
        host=None,
        method="GET",
        headers=None,
        tls=False,
        port=None,
        verify=False,
        timeout=REQUEST_TIMEOUT,
        **options,
    ):
        """Send one request through the proxy, on a connection of its own."""
        port = port or (self.https_port if tls else self.http_port)
        url = f"{'https' if tls else 'http'}://{network.authority(self.address, port)}{path}"
        headers = httpx.Headers(headers)
        if host:
            headers["Host"] = host
        if tls and host:
            options["extensions"] = {"sni_hostname": host.partition(":")[0]}
        if isinstance(verify, bool):
            verify = pki.client_context() if verify else pki.unverified_context()
        async with httpx.AsyncClient(verify=verify, timeout=timeout) as client:
            return await client.request(method, url, headers=headers, **options)

    async def served_certificate(self, server_name, port=None):
        _, writer = await asyncio.open_connection(
            self.address,
            port or self.https_port,
            ssl=pki.unverified_context(),
            server_hostname=server_name,
        )
        der = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        writer.transport.abort()
        return x509.load_der_x509_certificate(der)
