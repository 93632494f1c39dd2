"""Requests, responses and resumable streams, under real servers."""
