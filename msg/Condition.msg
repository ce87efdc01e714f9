uint8 OTHER=0
uint8 VIDEO_LOST=1
uint8 TELEMETRY_LOST=2
uint8 SKIPPING=3  # frames are not being recorded

uint8 kind
bool is_fault
string message    # for people
