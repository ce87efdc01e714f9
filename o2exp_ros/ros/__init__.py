"""The ROS 2 nodes: thin drivers of the core."""

from o2exp_ros.config.process import prepare_process

# Here, because a node imports torch and ROS before its `main` runs.
prepare_process()
