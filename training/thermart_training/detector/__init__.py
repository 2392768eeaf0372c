"""The defect detector: its examples, network, training and calibration."""
