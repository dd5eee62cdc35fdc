# A follow_target server's request to the tracker. It is repeated until TargetLease answers it,
# and the tracker applies each operation to a token once.

uint8 ACQUIRE=0   # End all following, and then follow `roi` or `id`.
uint8 RENEW=1     # Keep the granted lease. Repeated for as long as the goal is active.
uint8 RELEASE=2   # End the granted lease.
uint8 WITHDRAW=3  # End a lease that was not answered. If the token is new, end all following.

string token  # The goal's UUID, in hexadecimal.
uint8 operation

# The goal's fields, for ACQUIRE. A `roi` is used if `id` is empty.
Roi roi
string id
builtin_interfaces/Time stamp
