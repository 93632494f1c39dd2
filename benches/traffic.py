"""Seeded workloads shaped like chat traffic, in each of the ways that senders write them."""

import json
import random
from dataclasses import dataclass

COMMON = "I you the a to of and is it that your can will order account refund delivery week please"
RARER = "because number address payment question example following returned"
ENGLISH = [
    *COMMON.split() * 10,
    *RARER.split() * 4,
    "café",
    "→",
    "€20",
    "👍",
    '"ok"',
    "\n",
    "\n\n-",
    "**note**",
]
HANGUL = "주문 배송 환불 계정 확인 감사합니다 고객님의 결제가 완료되었습니다 다음 주에 도착할 예정입니다"
KOREAN = [*HANGUL.split() * 3, "😊", "\n"]


@dataclass(frozen=True)
class Style:
    korean: bool = False
    escaped: bool = False
    spaced: bool = False
    reordered: bool = False
    read_bytes: int | None = None
    """The size of a network read; `None` for all at once."""


class Traffic(random.Random):
    def __init__(self, style=None):
        super().__init__(2026)
        self.style = style or Style()
        self.words = KOREAN if self.style.korean else ENGLISH

    def dump(self, value):
        text = json.dumps(
            value,
            ensure_ascii=self.style.escaped,
            separators=None if self.style.spaced else (",", ":"),
            sort_keys=self.style.reordered,
        )
        return text.encode()

    def events(self, values):
        return b"".join(b"data: " + self.dump(value) + b"\n\n" for value in values) + b"data: [DONE]\n\n"

    def reads(self, data):
        size = self.style.read_bytes or len(data)
        return [data[at : at + size] for at in range(0, len(data), size)]

    def sentence(self, words):
        return " ".join(self.choices(self.words, k=self.randint(words // 4, words)))

    def name(self, prefix):
        return prefix + self.randbytes(10).hex()

    def tokens(self, count):
        return [word + " " for word in self.choices(self.words, k=count)]

    def orders(self, count):
        return [
            {
                "number": self.randrange(10**7),
                "paid": self.random() < 0.8,
                "total": round(self.uniform(1, 500), 2),
                "note": self.sentence(10),
                "address": {"city": self.choice(self.words), "zip": f"{self.randrange(10**5):05}"},
            }
            for _ in range(count)
        ]

    def turn(self):
        parts = [{"type": "step-start"}]
        if self.random() < 0.25:
            metadata = {
                "openai": {"itemId": self.name("rs_"), "reasoningEncryptedContent": self.name("") * 12}
            }
            parts.append(
                {
                    "type": "reasoning",
                    "text": self.sentence(120),
                    "state": "done",
                    "providerMetadata": metadata,
                }
            )
        for _ in range(self.choice([0, 0, 1, 1, 2])):
            call = {"type": "tool-orders", "toolCallId": self.name("call_"), "state": "output-available"}
            call |= {
                "input": {"search": self.sentence(6)},
                "output": {"orders": self.orders(self.randint(1, 15))},
            }
            parts += [call, {"type": "step-start"}]
        parts.append({"type": "text", "text": self.sentence(260), "state": "done"})
        return [
            {"id": self.name("m"), "role": "user", "parts": [{"type": "text", "text": self.sentence(50)}]},
            {"id": self.name("m"), "role": "assistant", "parts": parts},
        ]

    def chat(self, turns):
        messages = [message for _ in range(turns) for message in self.turn()]
        return self.dump({"id": self.name("chat"), "trigger": "submit-message", "messages": messages})

    def chats(self, count):
        return [self.chat(self.randint(1, 12)) for _ in range(count)]

    def answer(self, tokens):
        deltas = [{"type": "text-delta", "id": "0", "delta": token} for token in tokens]
        return self.events([{"type": "text-start", "id": "0"}, *deltas, {"type": "text-end", "id": "0"}])

    def tool_call(self, arguments):
        text, call = self.dump(arguments).decode(), {"toolCallId": "call_1"}
        deltas = [
            {"type": "tool-input-delta", **call, "inputTextDelta": text[at : at + 32]}
            for at in range(0, len(text), 32)
        ]
        call |= {"toolName": "import"}
        return self.events(
            [
                {"type": "tool-input-start", **call},
                *deltas,
                {"type": "tool-input-available", **call, "input": arguments},
            ]
        )

    def completion(self, tokens):
        head = {
            "id": self.name("chatcmpl-"),
            "object": "chat.completion.chunk",
            "created": 1798000000,
            "model": "m",
        }
        choices = [{"delta": {"content": token}, "finish_reason": None} for token in tokens]
        choices.append({"delta": {}, "finish_reason": "stop"})
        return self.events(
            head | {"choices": [{"index": 0, "logprobs": None} | choice], "usage": None} for choice in choices
        )
