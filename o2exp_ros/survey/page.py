"""The dive report: one HTML file that needs nothing else."""

import base64
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2

from o2exp_ros.mission.animals import Count, Scope, count_table, unknown_count
from o2exp_ros.mission.charts import seabed_map, timeline
from o2exp_ros.mission.pictures import Picture, best_pictures
from o2exp_ros.mission.reader import Mission
from o2exp_ros.mission.review import Review
from o2exp_ros.sources.files import as_unicode
from o2exp_ros.structures.classes import Status, listed
from o2exp_ros.structures.times import shown_time
from o2exp_ros.survey.pictures import CAPTIONS, thumbnail_jpeg

_CROPS = 8


def _parts(mission: Mission, review: Review) -> tuple[list[Count], list[dict[str, Any]]]:
    """The whole mission's counts, and what is shown of each recording."""
    recordings = [recording for recording in mission.recordings() if recording.has_frames]
    scopes: dict[object, Scope] = {r: Scope(r.id) for r in recordings if len(recordings) > 1} | {
        t: Scope(t.recording, t.start_ns, t.end_ns) for t in review.transects
    }
    whole, *others = count_table(mission, [Scope(), *scopes.values()])
    counts = dict(zip(scopes, others, strict=True))
    return whole, [
        {
            "recording": recording,
            "site": review.sites.get(recording.id),
            "counts": counts.get(recording),
            "transects": [(transect, counts[transect]) for transect in review.transects_of(recording.id)],
            "timeline": timeline(mission, recording),
            "map": seabed_map(mission, recording.id),
        }
        for recording in recordings
    ]


def render(mission: Mission) -> Iterator[str]:
    mission.freeze()
    classes, review, pictures = mission.classes(), mission.review(), best_pictures(mission, _CROPS)

    def crops(label: int) -> Iterator[tuple[Picture, str]]:
        for picture in pictures[label]:
            if jpeg := thumbnail_jpeg(mission, picture.key):
                yield picture, base64.b64encode(jpeg).decode()

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["time"] = shown_time
    counts, parts = _parts(mission, review)
    return environment.from_string((files("o2exp_ros.survey") / "report.html").read_text("utf-8")).generate(
        title=", ".join(dict.fromkeys(review.sites.values())) or as_unicode(mission.folder.resolve().name),
        classes=listed(classes),
        rejected=[info for info in classes if info.status == Status.REJECTED],
        review=review,
        counts=counts,
        parts=parts,
        unknown=unknown_count(mission),
        crops=crops,
        captions=CAPTIONS,
        updates=mission.updates(),
        decisions=mission.history(),
    )
