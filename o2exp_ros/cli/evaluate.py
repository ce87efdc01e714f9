"""`o2exp evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from o2exp_ros.cli.options import Config, DatasetPath, Images, MissionModel, Model, chosen_models, split_names
from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import read_settings
from o2exp_ros.inference.mask import read_mask
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.sources.files import write_atomically
from o2exp_ros.structures.classes import UNKNOWN_NAME, listed, name_key
from o2exp_ros.structures.dataset import Dataset


def _boxed(dataset: Dataset) -> list[str]:
    return sorted({name_key(name): name for image in dataset.images for name in image.names}.values())


def _among(text: str, names: Sequence[str], option: str, what: str) -> list[str]:
    """The names in an option's text, spelled as in `names`."""
    spelling = {name_key(name): name for name in names}
    given = split_names(text, option)
    if missing := [name for name in given if name_key(name) not in spelling]:
        raise InputError(f"{option} {', '.join(missing)}: not among {what} ({', '.join(names)})")
    return list(dict.fromkeys(spelling[name_key(name)] for name in given))


def evaluate(
    dataset: DatasetPath,
    out: Annotated[Path, Option(help="A new or empty folder for the figures and the pictures")],
    known: Annotated[str | None, Option(help="As a,b,c. Default: the base model's classes")] = None,
    novel: Annotated[str | None, Option(help="As d,e; the rest are ignored. Default: all the others")] = None,
    task: Annotated[
        list[str] | None, Option(help="Novel classes to teach before evaluating again; one --task for each")
    ] = None,
    teach_from: Annotated[Path | None, Option(help="The data set that teaches the tasks")] = None,
    images: Images = None,
    mission: MissionModel = None,
    model: Model = None,
    config: Config = None,
) -> None:
    """Measure a model on a labelled data set: known and unknown objects, learned classes and clusters."""
    settings, data = read_settings(config), read_dataset(dataset, images)
    read_mask(settings.sample.mask)
    base, current = chosen_models(mission, model)
    if bool(task) != (teach_from is not None):
        raise InputError("give --task and --teach-from together")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out}: exists and is not an empty folder")
    known_names = [info.name for info in listed(current.classes[: len(base.classes)])]
    if known is not None:
        known_names = _among(
            known, [info.name for info in listed(current.classes)], "--known", "the model's classes"
        )
    taken = {name_key(name) for name in (*known_names, *(info.name for info in base.classes), UNKNOWN_NAME)}
    others = [name for name in _boxed(data) if name_key(name) not in taken]
    novel_names = others if novel is None else _among(novel, others, "--novel", "the data set's new classes")
    lessons, tasks = read_dataset(teach_from) if teach_from else Dataset((), ()), list[list[str]]()
    for text in task or []:
        _among(text, _boxed(lessons), "--task", f"the classes with boxes in {teach_from}")
        left = [name for name in novel_names if not any(name in earlier for earlier in tasks)]
        tasks.append(_among(text, left, "--task", "the novel classes left"))
    out.mkdir(parents=True, exist_ok=True)

    from o2exp_ros.evaluation.summary import table
    from o2exp_ros.evaluation.tasks import Split, evaluate_tasks

    split, columns = Split(known_names, novel_names, tasks), []
    print(f"Known: {', '.join(known_names)}. Novel: {', '.join(novel_names) or 'none'}.", flush=True)
    for figures, pictures in evaluate_tasks(base, current, data.images, split, lessons.images, settings):
        columns.append(figures)
        write_atomically(out / "metrics.json", json.dumps(columns, indent=2).encode())
        for name, png in pictures.items():
            write_atomically(out / (f"{name}_task{len(columns)}.png" if tasks else f"{name}.png"), png)
    print(f"{table(columns)}\nFigures and pictures: {out}")
