"""SigLIP 2, which embeds crops and phrases in one space. It gives the second look, and names base data."""

from o2exp_ros.config.process import forbid_telemetry

forbid_telemetry()
