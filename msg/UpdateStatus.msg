string IDLE=idle          # no update has run yet
string RUNNING=running
string LEARNED=learned    # a new model is stored
string NOTHING=nothing    # there was nothing to learn
string DROPPED=dropped    # it failed or forgot; the old model carries on

builtin_interfaces/Time stamp
string state
string message
string[] new_classes
int32[] new_class_ids
