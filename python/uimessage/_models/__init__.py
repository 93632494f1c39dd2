"""Models: the step loop, tools and approvals. `stream_text` is the place to start reading."""
