# Views of unknown objects and of what they are compared with, as parallel arrays with one entry for each.
uint8 OBJECT=0
uint8 SEABED=1
uint8 REFERENCE=2     # an animal of a base class

int64[] ids
int64[] keyframes
int64[] tracks        # -1 for none
int64[] roles
int64[] labels        # a class's id, or -1 for none
float32[] scores
float32[] xyxy        # four values for each
float32[] embeddings  # the same number of values for each
