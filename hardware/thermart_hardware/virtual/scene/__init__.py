"""Simulated paintings and the sensor that images them."""
