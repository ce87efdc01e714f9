# A node's state, once a second. Each field is filled by the node that it names.
string node
Condition[] conditions
uint32 frames_per_second   # camera_ingest, detector
float64 seconds_to_update  # incremental_trainer
float64 depth              # telemetry: metres, or NaN
bool paused                # sample_buffer
uint32 recording           # sample_buffer: the id of the one that is being made, or will be
