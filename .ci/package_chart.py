"""Packages the chart for a release: `python .ci/package_chart.py TAG FOLDER`. See docs/releasing.md."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).parents[1]
CHART = REPOSITORY / "helm" / "fleetgate"
# The host is required, since the workflow logs in to it.
_DESTINATION = re.compile(r"[a-z0-9-]+([.:][a-z0-9-]+)+(/[a-z0-9._-]+)+")


def version_faults(tag: str) -> list[str]:
    # Python and Helm spell pre-releases differently.
    if not re.fullmatch(r"v\d+\.\d+\.\d+", tag):
        return [f"The tag {tag} is not like v1.2.3."]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    versions = {
        "version in pyproject.toml": project["version"],
        "version in Chart.yaml": chart["version"],
        "appVersion in Chart.yaml": chart["appVersion"],
    }
    return [
        f"The tag is {tag}, but {place} is {said}." for place, said in versions.items() if said != tag[1:]
    ]


def destination_faults() -> list[str]:
    return [
        f"Set the variable {name} to HOST/PATH, in lower case and with no scheme or tag. It is {value!r}."
        for name in ("IMAGE_REPOSITORY", "CHART_REPOSITORY")
        if not _DESTINATION.fullmatch(value := os.environ.get(name, ""))
    ]


def package(image_repository: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        values = shutil.copytree(CHART, Path(scratch, CHART.name)) / "values.yaml"
        # As text, since `helm show values` should keep the comments.
        own, published = (f"\nimage:\n  repository: {each}\n" for each in ("fleetgate", image_repository))
        values.write_text(values.read_text().replace(own, published))
        if yaml.safe_load(values.read_text())["image"]["repository"] != image_repository:
            sys.exit("values.yaml no longer has image.repository where this script looks for it.")
        subprocess.run(["helm", "package", values.parent, "--destination", folder], check=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    if faults := version_faults(sys.argv[1]) + destination_faults():
        sys.exit("\n".join(faults))
    package(os.environ["IMAGE_REPOSITORY"], sys.argv[2])
