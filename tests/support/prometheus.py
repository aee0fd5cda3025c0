"""A real Prometheus that scrapes its targets, and raises the chart's alerts without their waits."""

import json

import httpx
import yaml

from tests.support.chart import CHART
from tests.support.sandbox import network, process, tools
from tests.support.sandbox.waiting import eventually

RULES = yaml.safe_load((CHART / "alerts.yaml").read_text())["groups"][0]["rules"]


class Prometheus(process.Process):
    def __init__(self, *targets):
        super().__init__("prometheus")
        self.address = f"{network.address()}:9090"
        job = {
            "job_name": "fleetgate",
            "honor_labels": True,
            "static_configs": [{"targets": targets, "labels": {"namespace": "edge"}}],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [job],
        }
        group = {"name": "fleetgate", "rules": [rule | {"for": "0s"} for rule in RULES]}
        (self.folder / "rules.json").write_text(json.dumps({"groups": [group]}))
        (self.folder / "config.json").write_text(json.dumps(config))
        self.argv = [
            tools.path("prometheus"),
            f"--config.file={self.folder}/config.json",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address={self.address}",
        ]

    async def query(self, expression):
        async with httpx.AsyncClient(verify=False, timeout=30) as client:
            response = await client.get(f"http://{self.address}/api/v1/query", params={"query": expression})
        assert response.is_success, response.text
        return [each for each in response.json()["data"]["result"] if each["value"][1] != "NaN"]

    async def firing(self):
        return [each["metric"] for each in await self.query('ALERTS{alertstate="firing"}')]

    async def fires(self, *alerts):
        """Wait until these fire, and no others."""

        async def check():
            assert {each["alertname"] for each in await self.firing()} == set(alerts)

        await eventually(check, asserts=True)
