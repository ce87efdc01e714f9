"""Review, and starting from an earlier mission."""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.settings import Settings
from o2exp_ros.discovery.new_classes import label_samples
from o2exp_ros.learning.update import run_update
from o2exp_ros.mission.animals import Scope, count_table
from o2exp_ros.mission.reader import Mission
from o2exp_ros.structures.classes import Status, listed, name_key, with_discovered, with_taught
from o2exp_ros.structures.samples import Keyframe, Role
from support.missions import (
    BASE,
    UPDATE,
    commit,
    decide,
    keyframe,
    observation,
    record,
    sample,
    tracks_by_class,
    writer,
)
from support.scenes import QUICK, called, made_up_samples, views, write_folder

TINY = "learn: {steps: 4, frames: 3, copies: 3, most_forgetting: 1, least_recall: 0}"


def counts(o2exp, folder):
    return {
        row["name"]: row["count"] for row in json.loads(o2exp("classes", "--mission", folder, "--json")[1])
    }


def explore(o2exp, folder, kinds, *options, config=TINY):
    work = Path(tempfile.mkdtemp(dir=folder.parent))
    (work / "c.yaml").write_text(config)
    dive = write_folder(work / "dive", [view.bgr for view in views(kinds, 16, 7, step_s=1.5)])
    status, output, _ = o2exp("explore", dive, "--mission", folder, "--config", work / "c.yaml", *options)
    assert status == 0
    return output


names = st.sampled_from(["海胆", "novel_1", "novel_2", "NOVEL_3", "crab", "Crab ", "", "unknown"])
actions = st.one_of(
    st.tuples(st.sampled_from(["rename", "merge"]), names, names),
    st.tuples(st.sampled_from(["reject", "approve", "site"]), names),
    st.tuples(
        st.sampled_from(["remove", "rollback", "end_transect"]),
        st.sampled_from(["", "0", "1", "2", "s1", "x"]),
    ),
    st.tuples(st.just("start_transect"), names, st.sampled_from(["0", "1"])),
)


@settings(max_examples=40)
@given(st.lists(actions, max_size=8))
def test_any_actions_keep_names_distinct_and_can_all_be_undone(sequence):
    def state(mission):
        classes, samples = mission.classes(), mission.snapshot().samples
        weights = mission.newest_model().arrays["b"].item()
        return classes, count_table(mission, [Scope()]), samples.labels.tolist(), weights, mission.review()

    with tempfile.TemporaryDirectory() as folder, writer(Path(folder)) as mission:
        record(mission, observation(0, {0: 0, 1: -1, 2: -1, 3: -1}))
        sample(mission, keyframe(0, [1, 2, 3]))
        for n in (1, 2, 3):
            update = replace(
                BASE,
                arrays={"b": np.array(-n)},
                classes=with_discovered(BASE.classes, n),
                base_checksum=BASE.checksum,
            )
            commit(
                mission, update, n - 1, replace(mission.snapshot().samples[n - 1 : n], labels=np.array([n]))
            )
        states = [state(mission)]
        for action, *arguments in sequence:
            try:
                decide(mission, action, *arguments)
                states.append(state(mission))
            except InputError:
                assert state(mission) == states[-1]
            classes = mission.classes()
            assert len({name_key(info.name) for info in listed(classes)}) == len(listed(classes))
            assert all(
                info.counts_as < 0 or classes[info.counts_as].status == Status.ACTIVE for info in classes
            )
        for earlier in reversed(states[:-1]):
            decide(mission, "undo")
            assert state(mission) == earlier
        with pytest.raises(InputError, match="nothing to undo"):
            decide(mission, "undo")


def test_rename_merge_and_remove_reach_the_detector_and_the_counts(o2exp, mission):
    names, before = called(mission), counts(o2exp, mission)
    scallops, sponges = before[names["scallop"]], before[names["sponge"]]
    assert o2exp("rename", names["scallop"].upper(), " 扇贝  =1 ", "--mission", mission)[0] == 0
    assert o2exp("merge", names["sponge"], "echinus", "--mission", mission)[0] == 0
    assert called(mission) == {"echinus": "echinus", "scallop": "扇贝 =1", "sponge": "echinus"}
    best = o2exp("samples", "扇贝 =1", "--mission", mission)[1].splitlines()[1].split()[0]
    assert o2exp("remove", best, "--mission", mission)[0] == 0
    assert counts(o2exp, mission) == {
        "echinus": before["echinus"] + sponges,
        "starfish": 0,
        "fish": 0,
        "crab": 0,
        "扇贝 =1": scallops - 1,
    }
    with Mission(mission) as opened:
        assert int(best) not in opened.snapshot().samples.tracks
    for _ in range(3):
        assert o2exp("undo", "--mission", mission)[0] == 0
    assert (called(mission), counts(o2exp, mission)) == (names, before)


def test_the_next_dive_keeps_the_names_and_a_rejected_class_does_not_come_back(o2exp, mission):
    names, second = called(mission), mission.with_name("second")
    o2exp("rename", names["scallop"], "Pétoncle", "--mission", mission)
    o2exp("reject", names["sponge"], "--mission", mission)
    o2exp("site", "North reef", "--mission", mission)
    expected = {"echinus": "echinus", "scallop": "Pétoncle", "sponge": None}
    assert called(mission) == expected
    # With these thresholds BSDet misses them, so they are sampled as unknown again.
    assert "nothing to learn" in explore(
        o2exp, second, ("sponge",), "--model", mission, config=f"{TINY}\ndetect: {{class_score: 1}}"
    )
    assert "nothing to undo" in o2exp("undo", "--mission", second)[2]
    mission.rename(mission.with_name("gone"))
    assert counts(o2exp, second) == {"echinus": 0, "starfish": 0, "fish": 0, "crab": 0, "Pétoncle": 0}
    with Mission(second) as opened:
        assert opened.snapshot().samples.is_waiting.sum() > 20 and not opened.review().sites
    assert "learned novel_3" in explore(o2exp, second, ("holothurian", "sponge"), config=QUICK)
    assert called(second) == expected


def test_a_rollback_can_be_undone_and_its_ids_are_not_used_again(o2exp, mission):
    names = called(mission)
    assert o2exp("rollback", "--mission", mission)[1] == "Rolled back to model 0\n"
    assert called(mission) == {"echinus": "echinus", "scallop": "unknown", "sponge": "unknown"}
    assert list(counts(o2exp, mission)) == ["echinus", "starfish", "fish", "crab"]
    assert "no update to roll back" in o2exp("rollback", "--mission", mission)[2]
    o2exp("undo", "--mission", mission)
    assert called(mission) == names
    o2exp("rollback", "--to", 0, "--mission", mission)
    explore(o2exp, mission, ("sponge",))
    assert list(counts(o2exp, mission))[4:] == ["novel_3", "novel_4"]
    assert min(list(counts(o2exp, mission).values())[4:]) > 8  # the first dive's sightings are theirs


def test_what_is_rejected_stays_out_however_plentiful_and_after_a_rollback(tmp_path):
    rng = np.random.default_rng(0)
    kind = 1.5 * rng.normal(size=64)

    def frame(number, tracks):
        embeddings = rng.normal(size=(20, 64)) + np.repeat([[1], [0]], 10, 0) * kind
        return Keyframe(
            number,
            b"%d" % number,
            made_up_samples(
                embeddings, -1, [*tracks, *[-1] * 10], roles=np.repeat([Role.OBJECT, Role.SEABED], 10)
            ),
        )

    with writer(tmp_path) as mission:
        for number in range(70):
            sample(mission, frame(number, range(10 * number, 10 * number + 10)))
            if number == 3:
                stones = mission.snapshot().samples[mission.snapshot().samples.is_waiting]
                commit(mission, UPDATE, 0, replace(stones, labels=np.ones(len(stones), int)))
        cluster = partial(label_samples, settings=Settings().cluster)
        assert (cluster(mission.snapshot().samples, np.zeros(1400), 2) == 1).sum() > 400
        for action in (("reject", "novel_1"), ("rollback",)):
            decide(mission, *action)
            assert "no group stands out" in run_update(mission, cluster, Settings()).message


def test_a_class_that_is_learned_anew_keeps_its_count_and_a_name_in_use_blocks_no_undo(tmp_path):
    with writer(tmp_path) as mission:
        sample(mission, keyframe(0, [1, 2]))
        commit(mission, UPDATE, 0, replace(mission.snapshot().samples[:2], labels=np.array([1, 1])))
        record(mission, observation(0, dict.fromkeys(range(9), 1)))
        decide(mission, "rollback")
        again = replace(UPDATE, classes=with_discovered(UPDATE.classes, 1))
        commit(mission, again, 2, replace(mission.snapshot().samples[:2], labels=np.array([2, 2])))
        assert (tracks_by_class(mission), mission.last_decision()) == ([0, 0, 9], None)
        decide(mission, "reject", "海胆")
        commit(
            mission,
            replace(again, classes=with_taught(mission.classes(), ["海胆"])),
            3,
            mission.snapshot().samples[:0],
        )
        decide(mission, "undo")
        assert [info.name for info in listed(mission.classes())] == ["海胆", "novel_2", "海胆 (3)"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("rename", "seal", "x"), "no class 'seal'"),
        (("rename", "novel_1", "Echinus"), "merge the two"),
        (("rename", "novel_1", "a\x1b[2J"), "control codes"),
        (("rename", "novel_1", "x" * 81), "1 to 80"),
        (("merge", "novel_1", "novel_1"), "itself"),
        (("remove", "9" * 30), "no sample"),
        (("rollback", "--to", 1), "no earlier model"),
        (("transect", "start", "T1"), "give the time"),
        (("transect", "end", "--at", 5), "no transect"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(o2exp, survey, words, cause):
    before = (survey[0] / "mission.sqlite").read_bytes()
    status, _, error = o2exp(*words, "--mission", survey[0])
    assert (status, error.count("\n"), cause in error) == (2, 1, True)
    assert (survey[0] / "mission.sqlite").read_bytes() == before
    assert "not a mission" in o2exp(*words, "--mission", survey[0] / "typo")[2]
