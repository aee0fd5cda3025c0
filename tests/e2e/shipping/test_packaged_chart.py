"""The step of the release workflow that checks the tag and packages the chart."""

import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.chart import helm
from tests.support.sandbox import process, tools
from tests.support.sandbox.namespace import REPOSITORY

VERSION = version("fleetgate")
IMAGE = "images.test:5000/edge/fleetgate"


async def package(folder, tag=f"v{VERSION}", image=IMAGE):
    env = {"IMAGE_REPOSITORY": image, "CHART_REPOSITORY": "images.test/charts"}
    env["PATH"] = f"{Path(tools.path('helm')).parent}:{os.defpath}"
    script = REPOSITORY / ".ci/package_chart.py"
    return await process.run(sys.executable, script, tag, folder, env=env, check=False)


async def test_the_packaged_chart_names_the_published_image(tmp_path):
    result = await package(tmp_path)
    assert result.returncode == 0, result.stderr

    rendered = (await helm("template", "edge", tmp_path / f"fleetgate-{VERSION}.tgz")).stdout
    images = {line.split()[-1].strip('"') for line in rendered.splitlines() if " image: " in line}
    assert {each for each in images if not each.startswith("kong:")} == {f"{IMAGE}:{VERSION}"}


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({"tag": "v99.0.0"}, f"The tag is v99.0.0, but version in pyproject.toml is {VERSION}."),
        ({"tag": f"v{VERSION}-rc1"}, "is not like v1.2.3"),
        ({"image": ""}, "Set the variable IMAGE_REPOSITORY"),
        ({"image": "edge/fleetgate"}, "Set the variable IMAGE_REPOSITORY"),
        ({"image": f"{IMAGE}:latest"}, "Set the variable IMAGE_REPOSITORY"),
    ],
)
async def test_nothing_is_packaged_for_a_wrong_tag_or_destination(tmp_path, given, sentence):
    result = await package(tmp_path, **given)
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert sentence in result.stderr
