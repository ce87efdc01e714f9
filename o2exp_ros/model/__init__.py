"""The trunk, BSDet, OpenSLD and their losses."""
