"""A study's folder: its settings, and one file for each finished replicate."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierq.errors import InputError, listing
from hierq.output import atomic


@dataclass(frozen=True)
class Folder:
    """Files are plain JSON, and appear whole or not at all."""

    path: Path

    def settings(self) -> dict[str, Any] | None:
        """The settings of the study that is saved here, if there is one."""
        file = self.path / "study.json"
        if not file.exists() and not any(self.path.glob("replicates/*.json")):
            return None
        saved = _read(file)
        if "random_seed" not in saved:
            raise InputError(f"{str(file)!r} is missing or is not a study's settings. Use another folder.")
        return saved

    def claim(self, settings: dict[str, Any]) -> None:
        """Save the settings, or refuse if the folder holds a study with others."""
        text = json.dumps(settings, indent=1)
        if (saved := self.settings()) is None:
            _write(self.path / "study.json", text)
        elif changed := _differences(saved, json.loads(text), "settings"):
            raise InputError(
                f"{str(self.path)!r} holds a study that differs in {listing(dict.fromkeys(changed))}. "
                "Use the same settings to resume it, or another folder."
            )

    def load(self, key: tuple[int, int]) -> dict[str, Any] | None:
        """A finished replicate's record. One that failed, or that a power cut damaged, is run again."""
        record = _read(self._file(key))
        return record if record.get("rows") else None

    def save(self, key: tuple[int, int], record: str) -> None:
        """Keep a replicate's record."""
        _write(self._file(key), record)

    def _file(self, key: tuple[int, int]) -> Path:
        return self.path / "replicates" / f"{key[0]}-{key[1]:05}.json"


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError, TypeError, ValueError:
        return {}


def _write(file: Path, text: str) -> None:
    with atomic(file) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _differences(a: Any, b: Any, name: str) -> list[str]:
    """The names of the innermost settings that differ."""
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        return [found for key in a for found in _differences(a[key], b[key], key)]
    if name == "cases" and len(a) == len(b):
        return [found for pair in zip(a, b, strict=True) for found in _differences(*pair, "study")]
    return [] if a == b else [name]
