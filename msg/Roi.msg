# The bounding box of an object to track, in pixels from the image's top-left corner.

string id            # Empty: the node assigns an id and never reuses it. An existing id is restarted.
string label         # The object's class. Published as the class_id of the target's detections.
float64 x
float64 y
float64 width
float64 height
float64 real_height  # Meters, for monocular range. 0: unknown.
