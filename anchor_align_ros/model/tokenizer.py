"""Qwen2's byte-level BPE and chat format."""

from pathlib import Path

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.files import read_json, reading

SYSTEM_TURN = "system\nYou are Qwen, created by Alibaba Cloud. You are a helpful assistant."
_WORD_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTE_TOKENS = 256


def qwen_bpe(model: models.BPE) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_WORD_PATTERN), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer


class ChatTokenizer:
    """The BPE knows no markers, so a user's text can never close a turn: it stays text."""

    def __init__(self, bpe: Tokenizer, turn_start_id: int, turn_end_id: int):
        self._bpe, self._start, self._end = bpe, turn_start_id, turn_end_id

    @classmethod
    def from_folder(cls, folder: Path, vocabulary_size: int) -> "ChatTokenizer":
        vocabulary = read_json(folder / "vocab.json", dict[str, int])
        markers = read_json(folder / "added_tokens.json", dict[str, int])
        with reading(folder / "merges.txt"):
            lines = (folder / "merges.txt").read_text(encoding="utf-8-sig").splitlines()
            pairs = (line.split(" ") for line in lines if line and not line.startswith("#version"))
            merges = [(left, right) for left, right in pairs]
            # A cut-off list of merges still parses, and silently gives other ids.
            if len(merges) != len(vocabulary) - _BYTE_TOKENS:
                raise ValueError(f"{len(merges)} merges for {len(vocabulary)} tokens")
            bpe = qwen_bpe(models.BPE(vocabulary, merges))
        start, end = markers.get("<|im_start|>", -1), markers.get("<|im_end|>", -1)
        if not all(len(vocabulary) <= marker < vocabulary_size for marker in (start, end)):
            raise CheckpointError(
                f"{folder / 'added_tokens.json'} gives <|im_start|> and <|im_end|> no ids between the "
                "vocabulary's end and the model's. Copy the tokenizer files from the training run."
            )
        return cls(bpe, start, end)

    def encode_question(self, question: str) -> list[int]:
        """The system turn, the user's turn, and the opening of the assistant's."""
        ids = []
        for turn in (SYSTEM_TURN, f"user\n{question}"):
            ids += [self._start, *self._encode(turn), self._end, *self._encode("\n")]
        return [*ids, self._start, *self._encode("assistant\n")]

    def _encode(self, text: str) -> list[int]:
        return self._bpe.encode(text).ids
