"""The daemon: it switches the lamps under the guard, and records, analyses and publishes runs."""
