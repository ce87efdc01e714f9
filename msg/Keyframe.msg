# A frame that gave samples, at the detector's size.
sensor_msgs/CompressedImage image
Samples samples
