import ast
from pathlib import Path

import hierq

LAYERS = [
    "trials learners",
    "tasks",
    "likelihood",
    "models mle behaviour datasets",
    "sampling results",
    "comparison checks",
    "studies",
    "plots",
    "report",
    "cli",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def test_imports_point_one_way():
    root, backwards = Path(hierq.__file__).parent, set()
    for path in root.glob("*/**/*.py"):
        own = RANK[path.relative_to(root).parts[0]]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            inside = isinstance(node, ast.ImportFrom) and node.module.startswith("hierq.")
            if inside and RANK.get(node.module.split(".")[1], 0) > own:
                backwards.add((path.name, node.module))
    assert backwards == {("fit.py", "hierq.report")}  # for Fit.report
