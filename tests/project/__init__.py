"""The project's own checks: the manual, the examples, the types and the imports."""
