import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from markdown import ROOT


def test_what_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    # The dask extra brings `distributed`.
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]} | {"dask", "distributed"}
    imported = set()
    for path in (ROOT / "hierq").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [n.name for n in node.names]
                imported |= {name.split(".")[0] for name in names}
    packages = packages_distributions()
    needed = {packages[name][0] for name in imported - {"hierq", *sys.stdlib_module_names}}
    assert {name.lower().replace("_", "-") for name in needed} <= declared
