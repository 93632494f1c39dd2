from uimessage._restore import to_ui_messages

__all__ = ["to_ui_messages"]
