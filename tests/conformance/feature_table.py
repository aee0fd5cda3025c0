"""Write the table of features in the docs from the reports: `python -m tests.conformance.feature_table`."""

import re
from pathlib import Path

import yaml

REPORTS = Path(__file__).parent / "reports"
PAGE = Path(__file__).parents[2] / "docs/reference/gateway-api.md"
PROFILES = ("HTTP", "GRPC", "TLS", "TCP", "UDP")
_PLACE = re.compile(r"(?<=<!-- features -->\n).*(?=<!-- /features -->)", re.DOTALL)


def reports():
    """Each dialect's profiles by name."""
    found = (yaml.safe_load(path.read_text()) for path in sorted(REPORTS.glob("*.yaml")))
    return {
        report["mode"]: {each["name"].removeprefix("GATEWAY-"): each for each in report["profiles"]}
        for report in found
    }


def features(profiles, list_name="supportedFeatures"):
    return {name for profile in profiles.values() for name in profile.get("extended", {}).get(list_name, ())}


def table():
    dialects = reports()
    rows = [["", *dialects], ["---"] * (len(dialects) + 1)]
    for name in PROFILES:
        rows.append(
            [f"**{name} core tests**", *(_score(each.get(name), "core") for each in dialects.values())]
        )
    http = [each["HTTP"] for each in dialects.values()]
    rows.append(["**HTTP extended tests**", *(_score(each, "extended") for each in http)])
    rows.append(["**HTTP extended features**", *(str(len(features({"HTTP": each}))) for each in http)])
    known = set().union(
        *(features(each) | features(each, "unsupportedFeatures") for each in dialects.values())
    )
    for name in sorted(known):
        rows.append([name, *("yes" if name in features(each) else "no" for each in dialects.values())])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def page():
    return _PLACE.sub(table(), PAGE.read_text())


def _score(profile, part):
    if profile is None:
        return "no"
    counts = profile[part]["statistics"]
    return f"{counts['Passed']} of {sum(counts.values())}"


if __name__ == "__main__":
    PAGE.write_text(page())
