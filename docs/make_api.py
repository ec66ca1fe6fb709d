"""Write api.md from the docstrings."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import hierq


def signature(function):
    found = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(found.replace(parameters=plain, return_annotation=found.empty))


def markdown(text):
    """Numpydoc as Markdown: sections in bold, their entries as lists, and examples as code."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text.replace("``", "`"), flags=re.M)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        body = body.strip()
        if title == "Examples":
            body = f"```pycon\n{body}\n```"
        elif title not in ("Notes", "References"):
            entries = [entry.partition("\n") for entry in re.split(r"\n+(?=\S)", body)]
            body = "\n".join(f"- `{head}` {' '.join(rest.split())}".rstrip() for head, _, rest in entries)
        parts += [f"**{title}**", body]
    return "\n\n".join(parts)


def entries(name, thing, level=2):
    if inspect.ismodule(thing):
        yield f"{'#' * level} `{name}`\n\n{inspect.getdoc(thing)}"
        for member in sorted(thing.__all__):
            if not member.startswith("_") and not (member == "stats" and level > 1):
                yield from entries(f"{name}.{member}", getattr(thing, member), level + 1)
    elif callable(thing) or isinstance(thing, property | cached_property):
        call = (
            f"```py\n{name.rpartition('.')[2]}{signature(thing)}\n```\n\n"
            if inspect.isfunction(thing)
            else ""
        )
        yield f"{'#' * level} `{name}`\n\n{call}{markdown(inspect.getdoc(thing))}"
        if inspect.isclass(thing):
            for member, value in vars(thing).items():
                if not member.startswith("_") and member not in getattr(thing, "_INTERNAL", ()):
                    yield from entries(f"{thing.__name__}.{member}", value, level + 1)


def reference():
    _, *rest = entries("hq", hierq, 1)
    return (
        "\n\n".join(["# API reference", "Made from the docstrings by `python docs/make_api.py`.", *rest])
        + "\n"
    )


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
