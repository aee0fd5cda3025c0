"""A real etcd, API server and, on request, controller manager."""

import asyncio
import contextlib
import json
import secrets

from tests.support.sandbox import audit, crds, network, pki, process, tools
from tests.support.sandbox.api import Api, ApiError
from tests.support.sandbox.kube import Kube
from tests.support.sandbox.process import Process, Running
from tests.support.sandbox.waiting import eventually

CONTROLLERS = "endpointslice,deployment,replicaset,namespace,serviceaccount,garbagecollector"
CRD = "CustomResourceDefinition"


class Cluster(Running):
    def __init__(self, crd_folder=None):
        self._crd_folder = crd_folder or crds.upstream_folder()
        self.upstream_crds = self._crd_folder is not None
        self.address = network.address()
        self.url = f"https://{self.address}:6443"
        self.etcd_url = f"http://{self.address}:2379"
        self.ca_file = pki.ca_file()
        self.folder = process.workdir("cluster")
        self.audit_log = self.folder / "audit.log"
        self.token, self.controller_token = secrets.token_hex(), secrets.token_hex()
        self.kubeconfig = self.kubeconfig_for(token=self.token)
        self.controller_kubeconfig = self.kubeconfig_for(token=self.controller_token)
        self.api = Api(self.url, self.token)
        self.etcd = Process("etcd", self._etcd_command())
        self.apiserver = Process("kube-apiserver", self._apiserver_command())
        self.controllers = Process("kube-controller-manager", self._controllers_command())
        self._removed_kinds = set()

    async def start(self):
        await self.etcd.start()
        await self.etcd.until(lambda: "serving insecure client requests" in self.etcd.logs)
        _, self._definitions = await asyncio.gather(
            self.start_apiserver(), asyncio.to_thread(crds.definitions, self._crd_folder)
        )
        await self.api.discover()
        await self.install_crds(*self._definitions)
        return self

    async def stop(self):
        for program in (self.controllers, self.apiserver, self.etcd):
            await program.stop()
        await self.api.close()

    @contextlib.asynccontextmanager
    async def scope(self):
        """A client with a namespace of its own, which cleans up after itself."""
        kube = Kube(self)
        kube.namespace = await kube.new_namespace()
        try:
            yield kube
        finally:
            await self.controllers.stop()
            await self.start_apiserver()
            await kube.clean_up()
            await self.install_crds(*self._removed_kinds)

    async def start_apiserver(self):
        if not self.apiserver.running:
            await self.apiserver.start()
            await self.apiserver.until(self._is_ready)

    async def stop_apiserver(self):
        await self.apiserver.kill()

    async def restart_apiserver(self):
        await self.stop_apiserver()
        await self.start_apiserver()

    async def start_controllers(self):
        if not self.controllers.running:
            await self.controllers.start()

    async def install_crds(self, *kinds):
        if not kinds:
            return
        kube = Kube(self)
        await kube.apply([self._definitions[kind] for kind in kinds])
        for kind in kinds:
            await _backdate(kube, self._definitions[kind]["metadata"]["name"])
        await eventually(lambda: self._serves(kinds))
        self._removed_kinds -= set(kinds)

    async def remove_crds(self, *kinds):
        kube = Kube(self)
        self._removed_kinds |= set(kinds)
        for kind in kinds:
            await kube.delete(CRD, self._definitions[kind]["metadata"]["name"])
        for kind in kinds:
            await kube.wait_until_gone(CRD, self._definitions[kind]["metadata"]["name"])

    async def kubectl(self, *arguments, **options):
        command = [tools.path("kubectl"), "--cache-dir", self.folder / "kubectl", *arguments]
        return await process.run(*command, env={"KUBECONFIG": self.kubeconfig}, **options)

    def kubeconfig_for(self, *, token=None, token_file=None, user=None, server=None, namespace="default"):
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        user = user or ({"tokenFile": str(token_file)} if token_file else {"token": token})
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        path = process.workdir("kubeconfig") / "config"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path

    async def _is_ready(self):
        with contextlib.suppress(ApiError):
            return await self.api.request("GET", "/readyz")

    async def _serves(self, kinds):
        await self.api.discover()
        return self.api.kinds.keys() >= set(kinds)

    def _etcd_command(self):
        return [
            tools.path("etcd"),
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls=http://{self.address}:2380",
            "--heartbeat-interval=20",
            "--election-timeout=100",
            "--unsafe-no-fsync",
        ]

    def _apiserver_command(self):
        identity = pki.issue(self.address, "kubernetes.default.svc")
        signing_key = pki.issue("service-accounts.test").key_file
        (self.folder / "tokens.csv").write_text(
            f"{self.token},admin,admin,system:masters\n"
            f"{self.controller_token},fleetgate,fleetgate,system:masters\n"
        )
        (self.folder / "audit-policy.json").write_text(json.dumps(audit.POLICY))
        self.audit_log.touch()
        return [
            tools.path("kube-apiserver"),
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self.address}",
            f"--advertise-address={self.address}",
            f"--tls-cert-file={identity.cert_file}",
            f"--tls-private-key-file={identity.key_file}",
            f"--token-auth-file={self.folder}/tokens.csv",
            f"--client-ca-file={pki.user_ca_file()}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            f"--service-cluster-ip-range={network.SERVICE_RANGE}",
            # Without the controller manager, no namespace has a default service account.
            "--disable-admission-plugins=ServiceAccount",
            "--endpoint-reconciler-type=none",
            "--enable-priority-and-fairness=false",
            "--delete-collection-workers=8",
            f"--audit-policy-file={self.folder}/audit-policy.json",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=100000",
        ]

    def _controllers_command(self):
        return [
            tools.path("kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]


async def _backdate(kube, name):
    """The API server holds each create for 2 s while its CRD is under 5 s old."""

    async def established():
        conditions = (await kube.get(CRD, name))["status"]["conditions"] or ()
        assert any(c["type"] == "Established" and c["status"] == "True" for c in conditions)
        return conditions

    long_ago = {"lastTransitionTime": "2020-01-01T00:00:00Z"}
    conditions = [condition | long_ago for condition in await eventually(established)]
    await kube.patch(CRD, name, {"status": {"conditions": conditions}}, subresource="status")
