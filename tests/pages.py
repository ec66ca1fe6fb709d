"""A report, as its reader sees it."""

import re
from html.parser import HTMLParser

# Python's quotes, values and containers; hierq's own variables and columns; and arithmetic that does nothing.
_INTERNAL = re.compile(
    r"(?<![\w=])'[^' ]+'|\b(?:nan|NaN|None|True|False|inf)\b|\bnp\.|<NA>|dtype|\w\[\w|\bat 0x"
    r"|coefficient_|hierq_|\w_(?:group|low|high|sd|diff)\b|\b(?:n|p|r|ess|hdi|max)_[a-z]+|trial_type|divided by 1\b"
)
# A remedy may show an argument to type.
_ARGUMENT = re.compile(r"\w+=(?:\[.*?\]|\{.*?\})")


class Page(HTMLParser):
    """`sections` is the text by section, `open` what shows unfolded, and `internals` what no reader should meet."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.classes, self.folds = [], [], [], []
        self.sections, self.section, self.open = {}, "", ""
        self.feed(path.read_text(encoding="utf-8"))
        self.internals = _INTERNAL.findall(_ARGUMENT.sub("", " ".join(self.sections.values())))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        self.classes += dict(attrs).get("class", "").split()
        self.section = dict(attrs)["id"] if tag == "section" else self.section
        self.folds += [("open", None) not in attrs] * (tag == "details")

    def handle_endtag(self, tag):
        if tag == "details":
            self.folds.pop()

    def handle_data(self, data):
        if self.tags[-1:] != ["style"]:
            self.sections[self.section] = f"{self.sections.get(self.section, '')} {data}"
            self.open += "" if any(self.folds) else f" {data}"
