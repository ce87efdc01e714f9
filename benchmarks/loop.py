"""The loop's figures, through the command line and the independent scorer. Start it in the checkout.

python benchmarks/loop.py DATA SCORER_FOLDER [PART ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from sites import SITES

LEARNERS = {
    "defaults": {},
    "no distillation": {"distillation": 0},
    "printed rescaling": {"rpn_gradient": 0, "head_gradient": 0.01},
    "printed rescaling, no distillation": {"rpn_gradient": 0, "head_gradient": 0.01, "distillation": 0},
    "EKD": {"ekd": 1},
}
Job = tuple[str, Callable[[Path], dict]]


def output(*command: object) -> str:
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.check_output(
        list(map(str, command)), env=environment, stderr=subprocess.DEVNULL, text=True
    )


def run_site(scorer: Path, site: Path, stage: str, learn: dict, work: Path, *, dev: bool = False) -> dict:
    (work / "config.yaml").write_text(json.dumps({"learn": learn}))
    options = ["--config", work / "config.yaml", "--out", work / "run", *["--dev"] * dev]
    return json.loads(output(sys.executable, scorer / "run_site.py", site, stage, *options))


def few_shots(scorer: Path, site: Path, shots: int, work: Path) -> dict:
    """Only some boxes of each novel species are labelled: one in each frame before a second in any."""
    coco = json.loads((site / "shots.json").read_bytes())
    kept = []
    for category in (c["id"] for c in coco["categories"] if c["supercategory"] == "novel"):
        boxes, seen, ranked = [a for a in coco["annotations"] if a["category_id"] == category], Counter(), []
        for box in boxes:
            seen[box["image_id"]] += 1
            ranked.append((seen[box["image_id"]], len(ranked), box))
        kept += [box for *_, box in sorted(ranked)[:shots]]
    (work / "shots.json").write_text(json.dumps(coco | {"annotations": kept}))
    for name in ("dive", "dive.json", "test", "test.json"):
        (work / name).symlink_to((site / name).resolve())
    return run_site(scorer, work, "taught", {}, work)


def ten_updates(scorer: Path, data: Path, work: Path) -> dict:
    """One mission explores the three dives, and is then taught their shots, half at a time."""
    mission, updates = ["--mission", work / "mission"], 0
    for site in SITES:
        updates += output("./run", "explore", data / site / "dive", *mission).count("Update: model")
    while updates < 10:
        site = data / list(SITES)[updates % 3]
        coco = json.loads((site / "shots.json").read_bytes())
        half = {image["id"] for image in coco["images"][updates % 2 :: 2]}
        boxes = [a for a in coco["annotations"] if a["image_id"] in half]
        (work / "half.json").write_text(json.dumps(coco | {"annotations": boxes}))
        output("./run", "teach", work / "half.json", "--images", site / "dive", *mission)
        updates += 1
    scores = {}
    for site in SITES:
        output(
            "./run", "detect", data / site / "test", *mission, "--min-score", 0, "--out", work / "found.json"
        )
        scores[site] = json.loads(
            output(sys.executable, scorer / "score.py", data / site / "test.json", work / "found.json")
        )
    return scores


def max_n(scorer: Path, site: Path, work: Path) -> dict:
    """Each species' MaxN in the dive's labels, then the MaxN and tracks of the class that suits it best."""
    mission, truth = ["--mission", work / "mission"], json.loads((site / "dive.json").read_bytes())
    output("./run", "explore", site / "dive", "--fps", 3, *mission)
    output("./run", "detect", site / "dive", *mission, "--min-score", 0, "--out", work / "found.json")
    matched = json.loads(
        output(sys.executable, scorer / "score.py", site / "dive.json", work / "found.json")
    )["matched"]
    rows = {row["name"]: row for row in json.loads(output("./run", "classes", *mission, "--json"))}
    names, labelled = {category["id"]: category["name"] for category in truth["categories"]}, Counter()
    for (_, category), count in Counter(
        (a["image_id"], a["category_id"]) for a in truth["annotations"]
    ).items():
        labelled |= {names[category]: count}
    ours = {name: rows.get(matched.get(name, name), {}) for name in labelled}
    return {name: (most, ours[name].get("max_n"), ours[name].get("count")) for name, most in labelled.items()}


def jobs(data: Path, scorer: Path, seeds: int) -> Iterator[Job]:
    yield "ten updates", partial(ten_updates, scorer, data)
    yield "maxn", partial(max_n, scorer, data / "transect")
    for site in (*SITES, "deep", "reef", "dense"):
        yield f"before {site}", partial(run_site, scorer, data / site, "before", {})
    for seed in range(seeds):
        for stage in ("explored", "taught"):
            for site in (*SITES, "deep", *["reef"] * (stage == "explored")):
                yield f"{stage} {site} {seed}", partial(run_site, scorer, data / site, stage, {"seed": seed})
    for name, learn in LEARNERS.items():
        yield f"learner {name}", partial(run_site, scorer, data / "transect", "taught", learn, dev=True)
    for shots in (1, 2, 3, 5, 10):
        yield f"shots {shots}", partial(few_shots, scorer, data / "aquarium", shots)


def run(job: Job) -> None:
    with tempfile.TemporaryDirectory() as work:
        print(job[0], json.dumps(job[1](Path(work))), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument(
        "parts", nargs="*", default=[""], help="ten, maxn, before, explored, taught, learner, shots"
    )
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        list(
            pool.map(
                run,
                [
                    job
                    for job in jobs(args.data, args.scorer, args.seeds)
                    if job[0].startswith(tuple(args.parts))
                ],
            )
        )


if __name__ == "__main__":
    main()
