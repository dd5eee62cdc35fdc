# Lets the follow_target servers that share an action name detect each other.

string server_id  # Unique to one process.
string node_name
bool is_stopped   # It has detected another server, refuses goals, and no goal moves its base.
