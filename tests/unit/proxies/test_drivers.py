"""What keeps a third kind of proxy to one folder and one line. `lint-imports` checks the imports."""

import ast
from pathlib import Path

import controlplane
from controlplane.proxies.drivers import DRIVERS

SOURCE = Path(controlplane.__file__).parent
MAY_NAME_A_PROXY = ("app/", "cli/", "proxies/drivers.py", *(f"proxies/{kind}/" for kind in DRIVERS))


def test_only_drivers_and_the_wiring_compare_with_the_name_of_a_proxy():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    found = [
        f"{name}:{node.lineno}"
        for name, path in files.items()
        if not name.startswith(MAY_NAME_A_PROXY)
        for choice in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(choice, ast.Compare | ast.Subscript | ast.MatchValue)
        for node in ast.walk(choice)
        if isinstance(node, ast.Constant) and node.value in DRIVERS
    ]
    assert "translate/judge.py" in files and found == []
