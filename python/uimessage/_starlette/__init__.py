"""What `uimessage.starlette` exports. Only that imports this, since it needs Starlette."""
