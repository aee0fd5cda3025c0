"""Write the goldens again: `python -m tests.goldens.regenerate [PREFIX]`. Read the diff before committing."""

import sys

from tests.goldens.harness import CASES, golden_path, golden_text

if __name__ == "__main__":
    for case in CASES:
        if case.name.startswith(tuple(sys.argv[1:]) or ""):
            golden_path(case).write_text(golden_text(case))
