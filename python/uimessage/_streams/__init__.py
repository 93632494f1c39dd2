"""Streams: the tasks and callbacks around the channel in Rust. `run` is the place to start reading."""
