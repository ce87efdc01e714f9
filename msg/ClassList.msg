# The mission's newest model and its classes.
uint32 model_version  # 0 is the base model
ClassInfo[] classes
ClassInfo[] withdrawn  # those that were merged, rejected or rolled back
