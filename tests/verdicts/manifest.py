"""Reads manifest.toml."""

import shlex
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
GROUPS = ("planted", "unseen", "correct")


@dataclass(frozen=True)
class Program:
    """One entry of the manifest. README.md describes the fields."""

    group: str
    name: str
    check: str
    command: str
    rules: list[str] = field(default_factory=list)
    party: str = ""
    warning: bool = False
    refusal: str = ""
    probe: str = ""
    exempt: list[str] = field(default_factory=list)
    race: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.group not in GROUPS:
            raise ValueError(f"the groups are {', '.join(GROUPS)}")
        if self.is_defect != bool(self.rules) or self.is_defect != bool(self.party):
            raise ValueError("each defect has `rules` and `party`, and no correct program has")

    def __str__(self) -> str:
        return f"{self.group}.{self.name}"

    @property
    def is_defect(self) -> bool:
        return self.group != "correct"

    @property
    def role(self) -> str:
        return self.check.split()[0]

    @property
    def listens(self) -> bool:
        return "--url" in shlex.split(self.check)


def load(filters: list[str]) -> list[Program]:
    """The programs whose `group.name` contains one of `filters`, or all if there are none."""
    programs = []
    for group, entries in tomllib.loads((FOLDER / "manifest.toml").read_text()).items():
        for name, entry in entries.items():
            try:
                programs.append(Program(group, name, **entry))
            except (TypeError, ValueError) as error:
                sys.exit(f"manifest.toml: [{group}.{name}]: {error}")
    for part in filters:
        if not any(part in str(program) for program in programs):
            sys.exit(f"manifest.toml: no program's name contains {part!r}")
    return [it for it in programs if not filters or any(part in str(it) for part in filters)]
