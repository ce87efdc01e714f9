int32 id       # never reused within a mission
string name
string origin  # base, discovered or taught
uint32 count   # tracks sighted in this mission
int32 counts_as  # its own id; or the class that it was merged into, -2 if rejected, -1 if rolled back
