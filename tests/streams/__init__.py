"""A reply as it runs: the writer, merged sources, transforms, and every way to stop."""
