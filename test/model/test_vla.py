import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.nn.utils.rnn import pad_sequence

from anchor_align_ros.model.released import load_released

import small_checkpoint as small


def in_float32(checkpoint):
    return load_released(checkpoint).model.float().eval()


def batch(prompt_lengths, padding_id=0):
    generator = torch.Generator().manual_seed(0)
    frames = torch.randint(0, 256, (len(prompt_lengths), 2, 224, 224, 3), generator=generator, dtype=torch.uint8)
    prompts = [torch.randint(0, 256, (length,), generator=generator) for length in prompt_lengths]
    state = torch.rand(len(prompt_lengths), 8, generator=generator)
    return frames, pad_sequence(prompts, True, padding_id), torch.tensor(prompt_lengths), state


def test_qwen_equals_that_of_transformers(checkpoint):
    config = transformers.Qwen2Config(
        vocab_size=small.VOCABULARY,
        hidden_size=small.WIDTH,
        intermediate_size=small.MLP,
        num_hidden_layers=small.LAYERS,
        num_attention_heads=small.HEADS,
        num_key_value_heads=small.KEY_VALUE_HEADS,
        rope_theta=1e6,
    )
    theirs, prefix = transformers.Qwen2Model(config).eval(), "language_model.model."
    weights = load_file(checkpoint / "model.safetensors")
    theirs.load_state_dict({name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)})
    embeddings = torch.randn(2, 600, small.WIDTH, generator=torch.Generator().manual_seed(0))
    expected = theirs(inputs_embeds=embeddings, output_hidden_states=True).hidden_states[1:]
    torch.testing.assert_close(in_float32(checkpoint).backbone.language(embeddings), list(expected))


@torch.no_grad()
def test_a_padded_batch_gives_each_sample_its_own_result(checkpoint):
    model, lengths = in_float32(checkpoint), [40, 57, 9]
    frames, ids, prompt_lengths, state = batch(lengths)
    together = model(frames, ids, prompt_lengths, state)
    for index, length in enumerate(lengths):
        alone = model(frames[[index]], ids[[index], :length], prompt_lengths[[index]], state[[index]])
        torch.testing.assert_close(together[index], alone[0], atol=1e-5, rtol=0)
    assert torch.equal(model(*batch(lengths, padding_id=99)), together)


@pytest.mark.parametrize("improved", [True, False])
def test_training_reaches_every_parameter(tmp_path, improved):
    model = in_float32(small.write_checkpoint(tmp_path / "checkpoint", improved=improved)).train()
    *inputs, state = batch([20, 30])
    states = model.backbone(*inputs)
    logits = model.direction_logits(states, states.last_prompt_position)
    actions = model.actions(states, state)
    (actions.abs().mean() + torch.nn.functional.cross_entropy(logits, torch.tensor([5, 6]))).backward()
    assert [name for name, value in model.named_parameters() if value.grad is None or not value.grad.any()] == []
    assert not torch.equal(model.actions(states, state), actions), "the head's start is noisy in training"
