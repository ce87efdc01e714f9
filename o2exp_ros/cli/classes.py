"""`o2exp classes`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from o2exp_ros.cli.options import Config
from o2exp_ros.config import read_settings
from o2exp_ros.mission.folder import Mission


def print_classes(folder: Path, *, as_json: bool = False) -> None:
    with Mission(folder) as mission:
        listed = mission.model(mission.version()).classes
        rows = [
            asdict(info) | {"count": n} for info, n in zip(listed, mission.class_counts(listed), strict=True)
        ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    width = max(len("name"), *(len(info.name) for info in listed))
    line = f"{{id:>3}}  {{name:<{width}}}  {{origin:<10}}  {{count:>6}}"
    print(line.format(id="id", name="name", origin="origin", count="tracks"))
    for row in rows:
        print(line.format(**row))


def classes(
    mission: Annotated[Path, Option(help="The mission folder")],
    as_json: Annotated[bool, Option("--json", help="Print a JSON array")] = False,
    config: Config = None,
) -> None:
    """List a mission's classes."""
    read_settings(config)
    print_classes(mission, as_json=as_json)
