"""The simulated vehicle and its seabed."""
