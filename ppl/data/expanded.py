"""The paths that a shell made of one pattern. The command line needs this before any Polars."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Expanded:
    paths: tuple[Path, ...]

    def __str__(self) -> str:
        return f"{self.paths[0]} to {self.paths[-1]}"
