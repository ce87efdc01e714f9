# All that is known of the vehicle at one moment, by REP 103. What is unknown is NaN.
std_msgs/Header header
float64 depth     # metres below the surface
float64 altitude  # metres to the seabed, along the vehicle's own down
float64 roll      # radians, of a forward-left-up body in an east-north-up world
float64 pitch
float64 yaw
float64 east      # metres from the autopilot's origin
float64 north
float64 latitude  # degrees, WGS 84
float64 longitude
float64 tilt      # radians by which the camera looks above the vehicle's forward
