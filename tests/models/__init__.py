"""The step loop, tools, and each provider's requests and responses."""
