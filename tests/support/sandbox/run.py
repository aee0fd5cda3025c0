"""`python -m tests.support.sandbox.run COMMAND...` runs a command in an empty sandbox."""

import sys

from tests.support.sandbox import namespace

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    namespace.execute(sys.argv[1:])
