from proto import generate
from tests.support.sandbox import process, tools


async def test_the_protos_pass_buf_lint():
    result = await process.run(tools.path("buf"), "lint", generate.PROTO, check=False)
    assert (result.returncode, result.stdout) == (0, "")


def test_the_stubs_are_current():
    stored = {file.name: file.read_text() for file in generate.STUBS.glob("*_pb2*")}
    assert stored == generate.stubs(), "run: python proto/generate.py"
