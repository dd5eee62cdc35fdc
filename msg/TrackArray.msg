std_msgs/Header header  # Of the latest processed image.
Track[] tracks
EndedTrack[] ended      # Targets that ended since the previous message.
