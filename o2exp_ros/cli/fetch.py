"""`o2exp fetch`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from o2exp_ros.cli.options import Config
from o2exp_ros.config.reading import read_settings
from o2exp_ros.discovery.vocabulary import read_headings
from o2exp_ros.inference.siglip.folder import HUB_NAME, is_fetched, siglip_folder


def fetched_folder(name: str, source: Path | None = None) -> Path:
    """The converted model of this name, made now if it is not there."""
    if not is_fetched(name):
        print(
            f"Converting {source}" if source else f"Fetching {name} once (1.5 GB, from Hugging Face)",
            flush=True,
        )
        from o2exp_ros.inference.siglip.fetching import fetch_siglip

        fetch_siglip(str(source or name), siglip_folder(name), list(read_headings()))
    return siglip_folder(name)


def fetch(
    source: Annotated[
        Path | None,
        Option(help="A folder with the model's files, to use instead", exists=True, file_okay=False),
    ] = None,
    config: Config = None,
) -> None:
    """Download SigLIP 2 for the second look, unless it is here. No dive downloads anything."""
    read_settings(config)
    print(f"The second look's model: {fetched_folder(HUB_NAME, source)}")
