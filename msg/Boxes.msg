# Detections as parallel arrays, with classes by id.
std_msgs/Header header
float32[] xyxy    # four values for each
float32[] scores
int64[] labels    # a class's id, or -1 for an unknown object
int64[] tracks    # -1 for none
