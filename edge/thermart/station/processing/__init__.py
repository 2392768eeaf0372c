"""Recording and analysis of a run, off the control loop's thread."""
