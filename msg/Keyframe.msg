# A frame that gave samples, at the detector's size.
sensor_msgs/CompressedImage image
Samples samples
string embedder  # the id of the one that made the samples' embeddings
