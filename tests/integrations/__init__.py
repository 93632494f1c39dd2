"""LangGraph, MCP, OpenTelemetry and other frameworks."""
