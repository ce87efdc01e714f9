string ACTIVE=active
string MERGED=merged
string REJECTED=rejected
string ROLLED_BACK=rolled_back

int32 id         # never reused within a mission
string name
string origin    # base, discovered or taught
uint32 count     # tracks sighted in this mission
int32 counts_as  # its own id, that of the class which it was merged into, or -1 for none
string status
string[] suggestions  # the second look's names for a discovered class, best first, until a person names it
