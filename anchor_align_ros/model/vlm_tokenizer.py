"""The tokenizers and chat formats of the VLMs from transformers."""

from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer

from anchor_align_ros.model.files import reading

TOKENIZER_FILE = "tokenizer.json"


@dataclass(frozen=True)
class ChatFormat:
    opening: str
    frame: str  # an image stands before its last token
    closing: str  # from the end of the question to the start of the answer
    space_before_answer: str


CHAT_FORMATS = {
    "smolvlm": ChatFormat(
        "<|im_start|>User:",
        "<fake_token_around_image><global-img><fake_token_around_image>",
        "<end_of_utterance>\nAssistant:",
        " ",
    ),
    "qwen2_5_vl": ChatFormat(
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n",
        "<|vision_start|><|vision_end|>",
        "<|im_end|>\n<|im_start|>assistant\n",
        "",
    ),
}


class VlmTokenizer:
    """A prompt is what follows the images. Markers in a user's text stay text."""

    system_turn = None  # the backbone holds the chat's opening

    def __init__(self, folder: Path, kind: str):
        chat = CHAT_FORMATS[kind]
        with reading(folder / TOKENIZER_FILE):
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.opening_ids, self.frame_ids, self._closing_ids = map(self.encode, (chat.opening, chat.frame, chat.closing))
        self._tokenizer.encode_special_tokens = True
        self._space_before_answer = chat.space_before_answer

    def save(self, folder: Path) -> None:
        (folder / TOKENIZER_FILE).write_text(self._tokenizer.to_str(), encoding="utf-8")

    def encode_question(self, question: str) -> list[int]:
        return self.encode(question) + self._closing_ids

    def encode_answer(self, answer: str) -> list[int]:
        return self.encode(self._space_before_answer + answer)

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids
