"""Training of the networks, with torch."""
