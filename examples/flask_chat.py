"""A chat route for Flask. Run it with `gunicorn --threads 8 --pythonpath examples flask_chat:app`."""

from flask import Flask, Response, request
from flask.typing import ResponseReturnValue

import uimessage as ui

app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 32 << 20

# Under WSGI, `connection` is the server's header.
HEADERS = {name: value for name, value in ui.UI_MESSAGE_STREAM_HEADERS.items() if name != "connection"}
# The browser chooses the id of a chat, so in an app with logins, key the store by the user too.
chats: dict[str, list[ui.UIMessage]] = {}


def answer(writer: ui.UIMessageStreamWriter, messages: list[ui.UIMessage]) -> None:
    with writer.text() as text:
        text.write(f"This chat has {len(messages)} messages.")


@app.post("/api/chat")
def chat() -> ResponseReturnValue:
    try:
        body = ui.parse_chat_request(request.get_data())
        messages = body.apply(chats.get(body.id))
    except ui.UIMessageError as error:
        return {"detail": str(error)}, 409 if isinstance(error, ui.ConflictError) else 400

    async def save(end: ui.EndEvent) -> None:
        chats[body.id] = end.messages

    stream = ui.create_ui_message_stream(
        lambda writer: answer(writer, messages), original_messages=messages, on_end=save
    )
    # A WSGI server learns that the client has left only when it writes, so it must write often.
    return Response(stream.sse_sync(keep_alive=1.0), headers=HEADERS)
