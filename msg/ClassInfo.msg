int32 id       # never reused within a mission
string name
string origin  # base, discovered or taught
uint32 count   # tracks sighted in this mission
