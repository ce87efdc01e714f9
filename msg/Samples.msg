# Views of unknown objects and of the seabed, as parallel arrays with one entry for each.
int64[] ids
int64[] keyframes
int64[] tracks
int64[] labels        # a class id; -1 waits for a class; -2 is seabed; -4 is an animal of a base class
float32[] scores
float32[] xyxy        # four values for each
float32[] embeddings  # the same number of values for each
