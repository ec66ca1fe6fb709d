import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_page(page):
    """Run a page's Python blocks in order, and return the names that they define."""
    names = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S):
        exec(compile(block, str(page), "exec"), names)
    return names


def run_briefly(page):
    """Other tests judge convergence; a short run shows that the calls work."""
    from hierq.sampling import stopping

    assert stopping.FIRST_DRAWS < stopping.MOST_ITERATIONS
    stopping.FIRST_DRAWS = stopping.MOST_ITERATIONS = 100
    assert "hq" in run_page(page)
