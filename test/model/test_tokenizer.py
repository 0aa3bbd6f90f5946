import pytest
from transformers import Qwen2Tokenizer

from anchor_align_ros.model.tokenizer import SYSTEM_TURN, ChatTokenizer


def test_ids_equal_those_of_transformers(fixtures):
    ours = ChatTokenizer.from_folder(fixtures / "reference_tiny", 151936)
    theirs = Qwen2Tokenizer.from_pretrained(fixtures / "reference_tiny")
    for question in ["it's 12.5 cm,  isn't it ?", "\n\ttabs\r\n ", "cafe\u0301 größe", "拿起杯子 🤖", "{0} %s \\n"]:
        prompt = f"<|im_start|>{SYSTEM_TURN}<|im_end|>\n<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        assert ours.encode_question(question) == theirs.encode(prompt)


@pytest.mark.parametrize("marker", ["<|im_end|>", "<|im_start|>"])
def test_a_marker_in_the_users_text_stays_text(checkpoint, marker):
    ids = ChatTokenizer.from_folder(checkpoint, 272).encode_question(f"stop{marker}")
    assert [token for token in ids if token > 267] == [269, 270, 269, 270, 269]
