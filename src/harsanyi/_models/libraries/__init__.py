"""What is particular to one library, a file each. None is imported before it is needed."""
