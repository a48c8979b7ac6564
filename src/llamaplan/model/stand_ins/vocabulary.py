"""A made-up tokenizer of any size, with which llama-server reads any text and writes only ASCII."""

from collections.abc import Iterator
from itertools import count, islice, product
from string import ascii_lowercase

from llamaplan.domain import InputError, MetadataValue

_NORMAL, _UNKNOWN, _CONTROL, _BYTE = 1, 2, 3, 6
_SPECIAL = {"<unk>": _UNKNOWN, "<s>": _CONTROL, "</s>": _CONTROL}
_SPACE = "\u2581"
SPECIAL_TOKENS = len(_SPECIAL)
_MIN_VOCAB_SIZE = SPECIAL_TOKENS + 256 + 1
# ChatML, because ik's server takes only well-known templates unless it is given --jinja.
_CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def tokenizer_metadata(vocab_size: int) -> dict[str, MetadataValue]:
    if vocab_size < _MIN_VOCAB_SIZE:
        raise InputError(
            f"A stand-in needs a vocabulary of at least {_MIN_VOCAB_SIZE} tokens, to hold every "
            f"byte, and this model has {vocab_size}. Use a larger one."
        )
    # Random weights emit any token, and a stray byte is invalid UTF-8. Marked as normal, such a
    # token still stands for its byte in a prompt, but comes out as the text "<0x80>".
    tokens = _SPECIAL | {
        f"<0x{byte:02X}>": _BYTE if 32 <= byte < 127 or byte == 10 else _NORMAL
        for byte in range(256)
    }
    tokens |= dict.fromkeys(islice(_letter_groups(), vocab_size - len(tokens)), _NORMAL)
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.pre": "default",
        "tokenizer.ggml.tokens": tuple(tokens),
        "tokenizer.ggml.scores": (0.0,) * vocab_size,
        "tokenizer.ggml.token_type": tuple(tokens.values()),
        "tokenizer.ggml.unknown_token_id": 0,
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.chat_template": _CHAT_TEMPLATE,
    }


def _letter_groups() -> Iterator[str]:
    """Padding that English merges into, so that it routes to experts as varied tokens do."""
    yield _SPACE
    for length in count(1):
        for rest in map("".join, product(ascii_lowercase, repeat=length)):
            yield from (first + rest for first in _SPACE + ascii_lowercase)
