import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_page(page):
    """Run a page's Python blocks in order, and return the names that they define."""
    names = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S):
        exec(compile(block, str(page), "exec"), names)
    return names
