import pytest

from tests.goldens.harness import CASES, golden_path, golden_text


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_manifests_give_their_golden(case):
    assert golden_text(case) == golden_path(case).read_text(), (
        "if intended: python -m tests.goldens.regenerate"
    )
