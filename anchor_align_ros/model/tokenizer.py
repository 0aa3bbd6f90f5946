"""Qwen2's byte-level BPE and chat format."""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.files import read_json, reading
from anchor_align_ros.model.vlm_tokenizer import VlmTokenizer

SYSTEM_TURN = "system\nYou are Qwen, created by Alibaba Cloud. You are a helpful assistant."
_WORD_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTE_TOKENS = 256
_TURN_START, _TURN_END = "<|im_start|>", "<|im_end|>"
_MARKERS_FILE = "added_tokens.json"


def _qwen_bpe(model: models.BPE) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_WORD_PATTERN), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer


class _AddedToken(BaseModel):
    content: str


class _TokenizerConfig(BaseModel):
    added_tokens_decoder: dict[int, _AddedToken]


def _read_markers(folder: Path) -> dict[str, int]:
    """Checkpoints list them in a file of their own, and Qwen's repository only in the tokenizer's config."""
    if (folder / _MARKERS_FILE).exists() or not (folder / "tokenizer_config.json").exists():
        return read_json(folder / _MARKERS_FILE, dict[str, int])
    added = read_json(folder / "tokenizer_config.json", _TokenizerConfig).added_tokens_decoder
    return {token.content: number for number, token in added.items()}


class ChatTokenizer:
    """The BPE knows no markers, so a user's text can never close a turn: it stays text."""

    def __init__(self, bpe: Tokenizer, markers: dict[str, int], system_turn: str | None = SYSTEM_TURN):
        self.markers, self.system_turn = markers, system_turn
        self._bpe, self._start, self._end = bpe, markers[_TURN_START], markers[_TURN_END]

    @classmethod
    def learnt_from(cls, texts: Iterable[str], system_turn: str | None) -> "ChatTokenizer":
        """A small vocabulary in which each word of `texts` is one token. Other words fall apart into pieces."""
        bpe = _qwen_bpe(models.BPE())
        trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
        bpe.train_from_iterator([system_turn or "", "user", "assistant", *texts], trainer)
        return cls(bpe, {_TURN_START: bpe.get_vocab_size(), _TURN_END: bpe.get_vocab_size() + 1}, system_turn)

    @classmethod
    def from_folder(cls, folder: Path, vocabulary_size: int, system_turn: str | None = SYSTEM_TURN) -> "ChatTokenizer":
        vocabulary, markers = read_json(folder / "vocab.json", dict[str, int]), _read_markers(folder)
        with reading(folder / "merges.txt"):
            lines = (folder / "merges.txt").read_text(encoding="utf-8-sig").splitlines()
            pairs = (line.split(" ") for line in lines if line and not line.startswith("#version"))
            merges = [(left, right) for left, right in pairs]
            # A cut-off list of merges still parses, and silently gives other ids.
            if len(merges) != len(vocabulary) - _BYTE_TOKENS:
                raise ValueError(f"{len(merges)} merges for {len(vocabulary)} tokens")
            bpe = _qwen_bpe(models.BPE(vocabulary, merges))
        start, end = markers.get(_TURN_START, -1), markers.get(_TURN_END, -1)
        if not all(len(vocabulary) <= marker < vocabulary_size for marker in (start, end)):
            raise CheckpointError(
                f"{folder / _MARKERS_FILE} gives <|im_start|> and <|im_end|> no ids between the "
                "vocabulary's end and the model's. Copy the tokenizer files from the training run."
            )
        return cls(bpe, markers, system_turn)

    def save(self, folder: Path) -> None:
        model = json.loads(self._bpe.to_str())["model"]
        merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
        (folder / "vocab.json").write_text(json.dumps(model["vocab"]) + "\n")
        (folder / "merges.txt").write_text(f"#version: 0.2\n{merges}", encoding="utf-8")
        (folder / _MARKERS_FILE).write_text(json.dumps(self.markers, indent=1) + "\n")

    @property
    def size(self) -> int:
        return max(self.markers.values()) + 1

    def encode_question(self, question: str) -> list[int]:
        """The system turn, the user's turn, and the opening of the assistant's."""
        ids = []
        for turn in filter(None, (self.system_turn, f"user\n{question}")):
            ids += [self._start, *self.encode(turn), self._end, *self.encode("\n")]
        return [*ids, self._start, *self.encode("assistant\n")]

    def encode_answer(self, answer: str) -> list[int]:
        return self.encode(answer)

    def encode(self, text: str) -> list[int]:
        return self._bpe.encode(text).ids


PromptTokenizer = ChatTokenizer | VlmTokenizer
