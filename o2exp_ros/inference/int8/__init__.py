"""The CPU's fast path: int8 through OpenVINO."""

from o2exp_ros.config.process import forbid_telemetry

# Here, because importing OpenVINO is enough to send a usage event.
forbid_telemetry()
