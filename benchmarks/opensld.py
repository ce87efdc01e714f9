"""OpenSLD's ablations: each variant is trained from scratch, on the same batches and a model's frozen trunk.

python benchmarks/opensld.py DATA OUTLINED.json [--steps N] [--model M] [VARIANT ...]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sites import KNOWN, SITES, dive_frames, row

from o2exp_ros.config.process import prepare_process
from o2exp_ros.config.reading import overridden
from o2exp_ros.config.settings import DetectSettings, Settings
from o2exp_ros.evaluation.metrics import open_set_scores
from o2exp_ros.inference.decoding import final_boxes, unexplained, unknown_boxes
from o2exp_ros.inference.detector import Detector
from o2exp_ros.inference.plain import unknown_candidates
from o2exp_ros.model.frpn import propose
from o2exp_ros.model.model_file import read_whole_model
from o2exp_ros.model.opensld import OpenSLD
from o2exp_ros.model.pls import fused_confidence
from o2exp_ros.model.regions import refine
from o2exp_ros.model.trunk import Maps
from o2exp_ros.sources.datasets import read_dataset
from o2exp_ros.structures.detections import Detections
from o2exp_ros.training.base import rate_factor
from o2exp_ros.training.crops import Crops

_PLAIN = {"model.eus": False, "train.pls_dynamic": False}
VARIANTS = {
    "no DEM": _PLAIN | {"train.dem_similarity": 0, "train.dem_energy": 0, "train.dem_binary": 0},
    "similarity": _PLAIN | {"train.dem_energy": 0, "train.dem_binary": 0},
    "similarity, energy": _PLAIN | {"train.dem_binary": 0},
    "DEM": _PLAIN,
    "EUS": _PLAIN | {"model.eus": True},
    "dynamic count": _PLAIN | {"train.pls_dynamic": True},
}


@torch.no_grad()
def detect_alone(
    opensld: OpenSLD, maps: Maps, size_hw: tuple[int, ...], detect: DetectSettings
) -> Detections:
    """OpenSLD with no BSDet, as in the paper's tables: its own classifier names the known classes."""
    fused = opensld.neck(maps)
    regions, objectness = propose(opensld.frpn(fused), detect.proposals, detect.centerness)
    output = opensld.describe(maps, fused, regions)
    sureness, labels = output.probabilities()[0, :, :-2].max(-1)
    scores = sureness * fused_confidence(objectness, output.iou)[0]
    columns = (column.cpu().numpy() for column in (refine(regions, output.deltas)[0], scores, labels))
    named = final_boxes(Detections.untracked(*columns), size_hw, iou=0.45)
    unknown = unknown_boxes(unknown_candidates(opensld, maps, detect), size_hw, {})
    return Detections.joined([named, unexplained(unknown, named[named.scores >= detect.class_score])])


def trained(
    detector: Detector, crops: Crops, variants: dict[str, Settings], steps: int
) -> dict[str, OpenSLD]:
    heads, optimisers = {}, {}
    for name, settings in variants.items():
        torch.manual_seed(settings.train.seed)
        head = OpenSLD(
            channels=detector.backend.network.trunk.channels, settings=settings.model, classes=len(KNOWN)
        )
        heads[name] = head.to(detector.backend.network.device, memory_format=torch.channels_last)
        optimisers[name] = torch.optim.AdamW(head.parameters(), weight_decay=0.02, fused=True)
    for step in range(steps):
        pixels, targets = (part.to(detector.backend.network.device) for part in crops.batch(step))
        with torch.no_grad():
            maps = detector.backend.network.trunk(pixels)
        for name, settings in variants.items():
            torch.manual_seed(step)
            optimisers[name].param_groups[0]["lr"] = settings.train.learning_rate * rate_factor(step, steps)
            optimisers[name].zero_grad()
            sum(heads[name].losses(maps, targets, settings.train, step).values()).backward()
            optimisers[name].step()
    return {name: head.eval() for name, head in heads.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("outlined", type=Path)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path)
    args = parser.parse_intermixed_args()
    prepare_process()
    settings = overridden(Settings(), {"train.steps": args.steps, "train.seed": args.seed})
    detector = Detector(read_whole_model(args.model), overridden(settings, {"detect.engine": "torch"}))
    variants = {name: overridden(settings, VARIANTS[name]) for name in args.variants}
    heads = trained(detector, Crops(read_dataset(args.outlined), KNOWN, settings), variants, args.steps)

    runs = {name: (head, settings.detect) for name, head in heads.items()}
    for name, share in {"classification": 0.0, "centerness": 1.0, "both cues": 0.5}.items():
        runs[name] = detector.backend.network.opensld, replace(settings.detect, centerness=share)
    results = {name: [] for name in runs}
    for site in SITES:
        pictures, truths = dive_frames(args.data / site, detector)
        found = {name: [] for name in runs}
        for bgr in pictures:
            maps = detector.features(bgr).maps
            for name, (head, detect) in runs.items():
                found[name].append(detect_alone(head, maps, bgr.shape[:2], detect))
        for name in runs:
            scores = open_set_scores(found[name], truths, range(len(KNOWN)))
            results[name].append([scores.wilderness_impact, scores.open_set_errors / 100])
            results[name][-1] += [scores.unknown_recall, scores.unknown_ap]
    print(row("", "WI", "A-OSE", "U-Recall", "Unknown AP"))
    for name, figures in results.items():
        print(row(name, *(100 * np.mean(figures, 0))))


if __name__ == "__main__":
    main()
