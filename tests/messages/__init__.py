"""Validation, assembly and conversion of messages."""
