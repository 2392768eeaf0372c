"""The measurements behind the safety rules. Frames and time are their only inputs."""
