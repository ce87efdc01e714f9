import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

from o2exp_ros.config.process import prepare_process
from o2exp_ros.inference.siglip.folder import is_fetched, siglip_folder
from o2exp_ros.mission.reader import Mission
from support.disks import mounted

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(40 + os.getpid() % 50)
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, os.cpu_count() // 2)))
prepare_process()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


# `./run test` has two workers. One begins with the tests that run in real time, and the rest give way.
REAL_TIME = ("test_boat", "test_console_live", "test_graph", "test_live_counts", "test_rtp", "test_stream")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in REAL_TIME)
    for item in items:
        group = "survey" if "survey" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group("real_time" if item.path.stem in REAL_TIME else group))


def pytest_runtest_setup(item):
    if "PYTEST_XDIST_WORKER" in os.environ and item.path.stem not in REAL_TIME:
        os.setpriority(os.PRIO_PROCESS, 0, 19)


@pytest.fixture(scope="session")
def data():
    if "O2EXP_DATA" not in os.environ:
        pytest.skip("O2EXP_DATA does not name the real data")
    return Path(os.environ["O2EXP_DATA"])


@pytest.fixture(scope="session")
def siglip():
    if not is_fetched():
        pytest.skip("the second look's model is not here; `./run fetch` gets it")
    return siglip_folder()


@pytest.fixture
def o2exp(monkeypatch, capsys):
    """Runs the command in this process, and gives its status, output and errors."""
    from o2exp_ros.cli.main import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["o2exp", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def watcher():
    import rclpy

    from support.graphs import Watcher

    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    watcher = Watcher()
    yield watcher
    watcher.node.destroy_node()
    rclpy.shutdown()


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """A simulated dive that has been explored once, and its views."""
    from support.graphs import O2EXP
    from support.scenes import QUICK, views, write_folder, write_tlog

    folder, shown = (
        tmp_path_factory.mktemp("survey"),
        views(("echinus", "scallop", "sponge"), 160, 1, step_s=0.25),
    )
    (folder / "quick.yaml").write_text(QUICK)
    stills, log = (
        write_folder(folder / "dive", [view.bgr for view in shown]),
        write_tlog(folder / "t.tlog", 40),
    )
    options = ("--fps", "4", "--tlog", log, "--start-time", "log", "--config", folder / "quick.yaml")
    subprocess.run([*O2EXP, "explore", stills, "--mission", folder / "mission", *options], check=True)
    return folder / "mission", shown


@pytest.fixture
def mission(survey, tmp_path):
    return shutil.copytree(survey[0], tmp_path / "reef")


@pytest.fixture(scope="session")
def pan(tmp_path_factory):
    """A steady pan over urchins and a few sponges: its pictures, its bag, and what `explore` made of that."""
    from support.graphs import O2EXP
    from support.missions import tracks_by_class
    from support.scenes import PAN_FPS, views, write_bag

    folder, shown = tmp_path_factory.mktemp("pan"), views(("echinus", "sponge"), 140, 6, step_s=0.1)
    bag = write_bag(folder / "bag", pictures := [view.bgr for view in shown], PAN_FPS)
    (config := folder / "c.yaml").write_text("cluster: {least_tracks: 1000}")
    subprocess.run([*O2EXP, "explore", bag, "--mission", folder / "mission", "--config", config], check=True)
    with Mission(folder / "mission") as mission:
        urchins = tracks_by_class(mission)[0]
    truth = {
        n for view in shown for n in view.ids[(np.array(view.kinds) == "echinus") & (view.visible > 0.5)]
    }
    assert urchins == pytest.approx(len(truth), abs=1) and urchins > 5
    return SimpleNamespace(
        pictures=pictures, bag=bag, mission=folder / "mission", urchins=urchins, config=config
    )


@pytest.fixture
def small_disk(tmp_path):
    with mounted(tmp_path / "disk", 60) as disk:
        yield disk
