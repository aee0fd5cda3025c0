"""The bytes do not depend on the process that renders them."""

import os
import sys

from tests.support.sandbox import process

HASH_OF_A_RANDOM_CLUSTER = """
import hashlib, random
from controlplane.app.offline import build
from controlplane.translate.core.options import Options
from tests.support.changes import DIALECTS, random_change
for seed in range(5):
    rng = random.Random(seed)
    objects = dict(random_change(rng) for _ in range(150)).values()
    # Key pairs are made afresh in each process.
    objects = [each for each in objects if each and "tls.crt" not in getattr(each, "data", ())]
    print([hashlib.md5(build(objects, Options(), dialect).body()).hexdigest() for dialect in DIALECTS])
"""


async def test_every_process_renders_the_same_bytes():
    outputs = [
        await process.run(
            sys.executable, "-c", HASH_OF_A_RANDOM_CLUSTER, env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in ("1", "2")
    ]
    assert outputs[0].stdout == outputs[1].stdout != ""
