# A lease that has ended, or that was refused.

string token
bool was_granted
string reason  # Display text.
