"""Follows a page of the docs: saves its values files and runs its commands, as they are written.

kubectl and fleetgate are real. What needs Kong's chart repository or a kubelet's streams is stood in for:
`helm upgrade`, `kubectl port-forward` and `kubectl exec`.
"""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from string import Template

import yaml

from tests.support import kong_charts
from tests.support.kong_charts import NAMESPACE
from tests.support.sandbox import process, tools
from tests.support.sandbox.process import Running
from tests.support.sandbox.waiting import eventually

_BLOCK = re.compile(r"^```(sh|yaml)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_BALANCER = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.250"}]}}}
PATIENCE = 180


def section(page, *headings):
    """The text under a heading within a heading, to the next of its level. With none, the introduction."""
    for level, heading in enumerate(headings, 2):
        page = page.split(f"\n{'#' * level} {heading}\n")[1].split(f"\n{'#' * level} ")[0]
    return page if headings else page.split("\n## ")[0]


class Reader(Running):
    def __init__(self, kube, node, chart):
        self.printed = {}  # By command.
        self._kube, self._node, self._chart = kube, node, chart
        self._values, self._variables, self._forwards = {}, {}, []
        self._home = process.workdir("home")

    async def start(self):
        (self._home / ".kube").mkdir()
        shutil.copy(self._kube.cluster.kubeconfig, self._home / ".kube/config")
        (self._home / "kubectl").symlink_to(tools.path("kubectl"))
        return self

    async def stop(self):
        for server in self._forwards:
            server.close()

    async def install(self, values):
        await self._kube.new_namespace(NAMESPACE)
        self._values = values
        objects = kong_charts.render(self._chart, values)
        await self._kube.apply(
            it | _BALANCER if it["metadata"]["name"].endswith("-proxy") else it for it in objects
        )
        await self._rolled_out()

    async def follow(self, text):
        for language, block in _BLOCK.findall(text):
            if language == "yaml":
                (self._home / block.splitlines()[0].removeprefix("# ")).write_text(block)
                continue
            for line in re.sub(r"\\\n|(?<=\|)\n", "", block).splitlines():
                self.printed[line] = await self.run(line)

    async def run(self, line):
        if assigned := re.match(r"(\w+)=", line):
            self._variables[assigned[1]] = await self._bash(f'{line}\nprintf %s "${assigned[1]}"')
            return ""
        match shlex.split(Template(line).substitute(self._variables)):
            case ["helm", "upgrade", kong_charts.RELEASE, chart, "-n", "kong", *options]:
                *pinned, file, wait = options
                assert (chart, wait) == (f"kong/{self._chart}", "--wait") and "--reuse-values" in pinned
                return await self._upgrade(yaml.safe_load((self._home / file).read_text()))
            case ["kubectl", "port-forward", "-n", "kong", target, port, "&"]:
                self._forwards.append(await self._pod(target).forward(int(port)))
                return ""
            case ["kubectl", "exec", "-n", "kong", target, *rest]:
                arguments = rest[rest.index("fleetgate") + 1 :]
                return await eventually(lambda: self._execute(target, arguments), PATIENCE, interval=1)
        return await self._bash(line)

    async def _execute(self, target, arguments):
        """The page says to repeat these: until they succeed, and `status` until the pod itself is synced."""
        pod = self._pod(target)
        code, printed = await pod.execute(*arguments)
        assert code == 0, printed
        assert arguments != ["status"] or re.search(rf"^{pod.name} .* synced ", printed, re.MULTILINE), (
            printed
        )
        return printed

    def _pod(self, target):
        if not target.startswith("deployment/"):
            return self._node.pods[target]
        name = target.removeprefix("deployment/")
        pods = (each for each in self._node.pods.values() if not each.is_going)
        return next(each for each in pods if each.labels.get("app") == name)

    async def _upgrade(self, values):
        self._values = _merged(self._values, values)
        objects = kong_charts.render(self._chart, self._values)
        await self._kube.apply(each for each in objects if each["kind"] == "Deployment")
        await self._rolled_out()
        return ""

    async def _rolled_out(self):
        async def is_done():
            for each in await self._kube.list("Deployment", NAMESPACE):
                status, wanted = each["status"], each["spec"]["replicas"]
                assert status["observedGeneration"] == each["metadata"]["generation"]
                assert status["replicas"] == status["updatedReplicas"] == status["readyReplicas"] == wanted
            return True

        await eventually(is_done, PATIENCE, interval=0.2)

    async def _bash(self, script):
        path = os.pathsep.join([str(self._home), str(Path(sys.executable).parent), os.environ["PATH"]])
        env = {"HOME": self._home, "KUBECONFIG": self._home / ".kube/config", "PATH": path, **self._variables}
        command = ("bash", "--norc", "--noprofile", "-e", "-o", "pipefail", "-c", script)
        return (await process.run(*command, env=env, cwd=self._home)).stdout


def _merged(old, new):
    both = isinstance(old, dict) and isinstance(new, dict)
    return old | {name: _merged(old.get(name), value) for name, value in new.items()} if both else new
