"""The ROS 2 nodes: thin drivers of the core."""
