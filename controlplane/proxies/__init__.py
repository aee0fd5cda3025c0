"""What is particular to each kind of proxy, behind one protocol."""
