# Which follow_target goal, if any, owns the followed target. Published on each change and at 10 Hz.

string follow_id    # The followed target. Empty: none.
string token        # The owning goal's UUID, in hexadecimal. Empty: no goal owns the target.
bool is_renewed     # The goal's server is alive. Nothing may move on an owned target otherwise.
EndedLease[] ended  # Those that a server has asked about in the last second.
