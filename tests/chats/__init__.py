"""Stored chats and their turns."""
