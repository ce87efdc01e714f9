import os
from pathlib import Path

import pytest
from hypothesis import settings

from o2exp_ros.process import prepare_process

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(40 + os.getpid() % 50)
prepare_process()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if "O2EXP_DATA" not in os.environ:
        pytest.skip("O2EXP_DATA does not name the real data")
    return Path(os.environ["O2EXP_DATA"])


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
    from graphs import Watcher

    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    watcher = Watcher()
    yield watcher
    watcher.node.destroy_node()
    rclpy.shutdown()
