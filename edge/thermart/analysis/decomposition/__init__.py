"""Principal component thermography: batch, incremental and sparse."""
