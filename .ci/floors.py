"""Prints each dependency pinned to the oldest release that pyproject.toml admits."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
for dependency in project["dependencies"]:
    if ">=" not in dependency:
        raise SystemExit(f"pyproject.toml gives no floor for {dependency}.")
    print(dependency.replace(">=", "=="))
