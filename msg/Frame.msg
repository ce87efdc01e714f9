# The picture of image_raw, with what is known of it.
sensor_msgs/Image image
FrameInfo info
