"""A fit put to work: forecasts, calibration and drawn choices."""
