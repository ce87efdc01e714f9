# The objects of which a frame has the best view so far, as parallel arrays.
int64[] tracks
float32[] merits
float32[] xyxy        # four values for each, in the source's pixels
int64[] windows       # likewise: the part of the source's picture that is the crop
float32[] embeddings  # the same number of values for each
