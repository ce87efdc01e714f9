# All that the mission keeps of a frame. Boxes are in the source's pixels, and classes are before any review.
FrameInfo frame
Boxes found
Boxes weak
Views views
string embedder                      # the id of the one that made the views' embeddings
sensor_msgs/CompressedImage[] crops  # one for each view
Keyframe[<=1] keyframe
Keyframe[<=1] portrait
