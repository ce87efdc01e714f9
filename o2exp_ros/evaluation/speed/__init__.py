"""`o2exp bench`: our frame time beside that of other detectors."""

from o2exp_ros.config.process import forbid_telemetry

# Here, because importing OpenVINO is enough to send a usage event.
forbid_telemetry()
