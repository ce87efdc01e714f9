string FILE=file
string STREAM=stream
string TOPIC=topic

string kind
string name
string key       # the same whenever this source is read
string location  # its path, or its address without a password
int64 start_ns   # a file's first stamp
string options   # a file's exact path and how it is played, as JSON
