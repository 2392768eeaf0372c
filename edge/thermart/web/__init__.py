"""The web interface: a station subscriber that serves a browser on loopback."""
