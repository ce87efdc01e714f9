# What the mission needs to know of a frame.
Source source
int64 number
int64 stamp_ns       # the time at which the mission notes it
int64 clock_ns       # the camera's own time, from which durations are taken
int64 period_ns      # the usual time between the source's frames
string fingerprint   # hexadecimal; by this the frame is known when it comes again
string lineage       # hexadecimal; of all of a file's pictures up to this one
string image         # a still's file name
sensor_msgs/CameraInfo camera  # at the source's resolution
VehicleState vehicle
