"""The wire's shapes as `TypedDict`s. At run time every message, part and chunk is a plain dict."""

from uimessage.types.chunks import *  # noqa: F403
from uimessage.types.model import *  # noqa: F403
from uimessage.types.ui import *  # noqa: F403
