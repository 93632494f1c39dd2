from uimessage._approvals import Approvals
from uimessage._core import ProviderError, repair_model_messages
from uimessage._model_stream import ModelStream, to_ui_message_stream
from uimessage._prune import prune_messages
from uimessage._stream_text import stream_text
from uimessage._tool import ToolContext, ToolError
from uimessage._tool_function import tool
from uimessage._usage import Step, Usage

__all__ = [
    "Approvals",
    "ModelStream",
    "ProviderError",
    "Step",
    "ToolContext",
    "ToolError",
    "Usage",
    "prune_messages",
    "repair_model_messages",
    "stream_text",
    "to_ui_message_stream",
    "tool",
]
