from dataclasses import replace

import pytest

from controlplane.model.dialect import Dialect
from tests.goldens.harness import CASES, golden_path, golden_text, read_case

DIALECTS = [
    Dialect("caddy"),
    *(
        Dialect("kong", router, version)
        for router in ("expressions", "traditional_compatible", "traditional")
        for version in ((3, 4), (3, 9))
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_manifests_give_their_golden(case):
    assert golden_text(case) == golden_path(case).read_text(), (
        "if intended: python -m tests.goldens.regenerate"
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_every_case_renders_in_every_dialect(case):
    offline = read_case(case.read_text())
    for dialect in DIALECTS:
        built = replace(offline, dialect=dialect).build()
        assert built.body()
        causes = [problem.message for outcome in built.outcomes.values() for problem in outcome.problems]
        assert not [cause for cause in causes if "Fleetgate failed on it" in cause]
