import json
import subprocess
import sys

import pytest

FORGERY = "x\n2030-01-01T00:00:00Z info    forged\r\x1b[2K\u2028 b=c"

# In a process of its own, since logging is configured once for all.
PROGRAM = """
import logging, sys, structlog
from controlplane.app import logs
logs.configure(sys.argv[1], sys.argv[2])
log = structlog.get_logger()
log.debug("detail")
log.info("ours", name=sys.argv[3])
logging.getLogger("library").debug("a request's body")
logging.getLogger("library").warning("theirs %s", sys.argv[3])
try:
    raise ValueError(sys.argv[3])
except ValueError:
    log.exception("failed")
"""


def logged(level, log_format):
    argv = [sys.executable, "-c", PROGRAM, level, log_format, FORGERY]
    return subprocess.run(argv, capture_output=True, check=True).stderr.decode().splitlines()


def test_text_cannot_be_forged():
    lines = logged("info", "text")
    records = [line.split()[1:3] for line in lines if not line.startswith(" ")]
    assert records == [["info", "ours"], ["warning", "theirs"], ["error", "failed"]]
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize(
    ("level", "messages"),
    [("trace", ["detail", "ours", f"theirs {FORGERY}", "failed"]), ("error", ["failed"])],
)
def test_json_is_one_object_for_each_record_at_the_level(level, messages):
    records = [json.loads(line) for line in logged(level, "json")]
    assert [record["msg"] for record in records] == messages
    assert "ValueError" in records[-1]["exception"]
