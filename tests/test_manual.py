"""The README, the manual and the notebooks run as written."""

import doctest
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown import ROOT

import hierq

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


def in_a_fresh_process(code, folder):
    path = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in (ROOT / page).read_text(encoding="utf-8")]
)
def test_the_examples_run(page, tmp_path):
    in_a_fresh_process(f"import markdown; markdown.run_briefly({page!r})", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", hierq.__all__)
def test_each_public_name_loads_first(name, tmp_path):
    code = f"import hierq; found = hierq.{name}; [getattr(found, n) for n in getattr(found, '__all__', ())]"
    in_a_fresh_process(code, tmp_path)


def test_stats_is_there_before_behaviour_is_used(tmp_path):
    in_a_fresh_process("import hierq as hq; assert hq.stats is hq.behaviour.stats", tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []


def test_the_api_reference_is_current():
    sys.path.insert(0, str(ROOT / "docs"))
    wanted = importlib.import_module("make_api").reference()
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == wanted, "Run python docs/make_api.py"


@pytest.mark.slow
def test_docstring_examples_give_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    modules = [importlib.import_module(m.name) for m in pkgutil.walk_packages(hierq.__path__, "hierq.")]
    results = [doctest.testmod(module, extraglobs={"hq": hierq}) for module in modules]
    assert sum(result.failed for result in results) == 0 < sum(result.attempted for result in results)


@pytest.mark.realdata
@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb")))
def test_the_notebooks_run_in_a_clean_kernel_without_warnings(name, real_data, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("HIERQ_DATA_DIR", str(real_data))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.read(ROOT / "notebooks" / name, 4)
    assert any(
        "image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    )
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    printed = [output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [text for text in printed if "Warning" in text] == []
