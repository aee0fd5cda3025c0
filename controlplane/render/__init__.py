"""The model as bytes, for each dialect. No I/O, no clock."""
