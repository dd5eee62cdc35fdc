# One target in one image. The box is a measurement only while the state is TRACKING.

uint8 TRACKING=0  # The target is verified in this image.
uint8 COASTING=1  # It has been unverified for a short time; the box is a prediction.
uint8 LOST=2      # The tracker is searching for it; the box is the best estimate.

string id
string label
string tracker  # The tracker's name.
uint8 state
float64 score  # Approximate probability that the box is on the target.

# Pixels from the image's top-left corner.
float64 x
float64 y
float64 width
float64 height

# Of the box center, in pixels per second.
float64 velocity_x
float64 velocity_y

builtin_interfaces/Time last_seen  # Stamp of the last image in which the state was TRACKING.
bool followed                      # Whether ~/target_pose and ~/target_bearing refer to this target.

string reason  # Display text: why the target is not tracked or, once, how it was reacquired.
