"""Any model behind one interface: its outputs, the number that is explained, and the check."""
