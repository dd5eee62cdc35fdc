# A target that is no longer tracked.

string id
string reason  # Display text: why the target ended.
