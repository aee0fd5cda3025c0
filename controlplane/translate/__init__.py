"""Resources in, a proxy-neutral model and a verdict for each object out. No I/O, no clock."""
