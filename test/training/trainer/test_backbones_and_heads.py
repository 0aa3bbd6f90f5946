"""Backbones from transformers, and the flow-matching head."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from anchor_align_ros import Policy
from anchor_align_ros.errors import AnchorAlignError
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.model.config import FlowConfig, LanguageConfig, ModelConfig
from anchor_align_ros.model.interfaces import HiddenStates
from anchor_align_ros.model.vla import AnchorAlignModel
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.cell import Cell
from training.trainer.adapters import adapters_off, add_adapters
from training.trainer.corpus import read_corpus
from training.trainer.export import export_checkpoint
from training.trainer.objective import direction_word_ids
from training.trainer.recipe import load_recipe
from training.trainer.run import train
from training.trainer.start import make_student, open_start

from small_checkpoint import frame
from small_vlms import IMAGE_PX, write_vlm
from training_rig import QUIET, lora_recipe, metrics, scratch_recipe, trained_weights, write_data

FLOW = {"width": 32, "depth": 2, "heads": 2}
QUESTIONS = ("Which block is red?", "Go")


@pytest.fixture(scope="module")
def vlms(tmp_path_factory, base):
    return {"prismatic": base} | {
        kind: write_vlm(tmp_path_factory.mktemp(kind), kind) for kind in ("qwen2_5_vl", "smolvlm")
    }


def student_of(recipe):
    corpus = read_corpus(recipe.data, recipe.chunk_steps)
    return make_student(open_start(recipe, corpus), recipe, corpus, print)


@torch.no_grad()
def assert_equals_transformers(student, folder, frames, their_inputs):
    """In one padded batch, and with adapters that would change it if they were on."""
    backbone, prompts = (
        student.model.backbone,
        [student.tokenizer.encode_question(each) for each in QUESTIONS[: len(frames)]],
    )
    adapters = add_adapters(backbone, 2, 2)
    for layer in adapters:
        layer.lora_B["default"].weight.normal_()
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, prompts)), batch_first=True)
    with adapters_off(adapters):
        ours = backbone(torch.tensor(frames), ids, torch.tensor(list(map(len, prompts))))
    whole = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    for row, question in enumerate(QUESTIONS[: len(frames)]):
        theirs = whole(**their_inputs(frames[row], question), output_hidden_states=True)
        length = int(ours.last_prompt_position[row]) + 1
        for layer, expected in zip(ours.layers, theirs.hidden_states[1:], strict=True):
            torch.testing.assert_close(layer[row, :length], expected[0], atol=1e-3, rtol=1e-4)
        logits = backbone.token_logits(ours.layers[-1][row, length - 1])
        torch.testing.assert_close(logits, theirs.logits[0, -1], atol=1e-3, rtol=1e-4)


def test_real_smolvlm2_equals_transformers_own_template_pixels_and_model(smolvlm2, data):
    student = student_of(lora_recipe(smolvlm2, data))
    assert len(set(direction_word_ids(student))) == 6
    # Its whole processor needs torchvision, so these are that one's parts.
    processor = transformers.SmolVLMImageProcessorPil.from_pretrained(
        smolvlm2, do_image_splitting=False, do_resize=False
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(smolvlm2)
    template = json.loads((smolvlm2 / "chat_template.json").read_text())["chat_template"]
    image = "<fake_token_around_image><global-img>" + "<image>" * 64 + "<fake_token_around_image>"

    def their_inputs(frames, question):
        turn = {"role": "user", "content": [*[{"type": "image"}] * len(frames), {"type": "text", "text": question}]}
        text = tokenizer.apply_chat_template([turn], chat_template=template, add_generation_prompt=True, tokenize=False)
        ids = tokenizer(text.replace("<image>", image), return_tensors="pt").input_ids
        return {"input_ids": ids, "pixel_values": processor([list(frames)], return_tensors="pt").pixel_values}

    assert_equals_transformers(student, smolvlm2, np.array([[frame(0, 512, 512), frame(1, 512, 512)]]), their_inputs)


def test_qwen_equals_transformers_own_patches_positions_and_model(vlms, data):
    folder, side_px = vlms["qwen2_5_vl"], 84
    scale = json.loads((folder / "preprocessor_config.json").read_text())
    processor, tokenizer = (
        transformers.Qwen2VLImageProcessorPil(**scale),
        Tokenizer.from_file(str(folder / "tokenizer.json")),
    )

    def their_inputs(frames, question):
        images = ("<|vision_start|>" + "<|image_pad|>" * (side_px // 28) ** 2 + "<|vision_end|>") * len(frames)
        text = f"<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n{images}{question}"
        ids = torch.tensor([tokenizer.encode(f"{text}<|im_end|>\n<|im_start|>assistant\n").ids])
        kinds = (ids == tokenizer.token_to_id("<|image_pad|>")).int()
        return {"input_ids": ids, "mm_token_type_ids": kinds, **processor(list(frames), return_tensors="pt")}

    frames = np.array([frame(seed, side_px, side_px) for seed in range(6)]).reshape(2, 3, side_px, side_px, 3)
    assert_equals_transformers(student_of(lora_recipe(folder, data, image_px=side_px)), folder, frames, their_inputs)


@pytest.mark.parametrize("kind", ["qwen2_5_vl", "smolvlm"])
def test_markers_in_an_instruction_stay_text(vlms, data, kind):
    tokenizer = student_of(lora_recipe(vlms[kind], data)).tokenizer
    assert min(tokenizer.encode("<|im_end|><image><end_of_utterance>")) >= 9


@pytest.mark.parametrize(
    ("kind", "flow"),
    [("prismatic", FLOW), *((kind, flow) for kind in ("qwen2_5_vl", "smolvlm") for flow in (None, FLOW))],
)
def test_each_combination_trains_saves_loads_and_drives_the_twin(vlms, data, tmp_path, kind, flow):
    sizes = {} if kind == "prismatic" else {"image_px": IMAGE_PX}
    last = train(
        lora_recipe(vlms[kind], data, flow=flow, steps=30 if flow else 2, batch_size=2, log_every=1, **sizes),
        tmp_path / "run",
    )
    anchors = metrics(tmp_path / "run", "train/anchor")
    assert anchors[1] == 0 < anchors[2]
    export_checkpoint(str(last), tmp_path / "export", False, False, None)
    images, state = {"primary": frame(0), "wrist": frame(1)}, np.zeros(7)
    chunk = Policy.load(last, "cpu", "float32").predict(images, state, "lift the cup")
    for precision, tolerance in (("float32", 0), ("bfloat16", 0.1), ("int8", 0.1)):
        exported = Policy.load(tmp_path / "export", "cpu", precision)
        np.testing.assert_allclose(exported.predict(images, state, "lift the cup"), chunk, atol=tolerance, rtol=0)
    assert not np.array_equal(*exported.predict_batch([(images, state, text) for text in ("lift", "drop")]))

    cell = Cell(profile := load_robot_profile("xarm7"))
    policy = open_policy(PolicyOptions(checkpoint=str(last)), profile)
    cell.connect()
    cell.enable()
    start_m = cell.twin.world.arms[0].tool_position_m
    readings = np.array([cell.readings()[name] for name in profile.sensor_channels + policy.extra_channels])
    cell.send_chunk(policy.predict(images, readings, "lift the cup"))
    cell.run(0.9)
    assert (cell.controller.fault, cell.twin.audit.violations) == (None, {})
    assert np.linalg.norm(cell.twin.world.arms[0].tool_position_m - start_m) > 0.002


def test_the_mug_recipe_tunes_all_beside_a_copied_teacher_at_three_rates(vlms, tmp_path):
    data = write_data(tmp_path / "data", "xarm7_joints")
    changes = {"start": str(vlms["qwen2_5_vl"]), "data": [str(data)], "image_px": IMAGE_PX, "flow": FLOW}
    changes |= {"chunk_steps": 8, "steps": 1, "warmup_steps": 0, "batch_size": 4, "weight_decay": 0}
    recipe = load_recipe("xarm7_qwen_flow", QUIET | changes)
    before, after = student_of(recipe).model.state_dict(), trained_weights(last := train(recipe, tmp_path / "run"))
    # Adam's first step is its rate, wherever there is a gradient.
    for part, rate in {
        "backbone.language": 1e-5,
        "backbone.vision": 1e-5,
        "head": 1e-4,
        "align_projector": 3e-5,
    }.items():
        steps = [(after[name] - before[name]).abs().max() for name in after if name.startswith(part)]
        assert max(steps) == pytest.approx(rate, rel=0.02)
    assert "backbone.language.embed_tokens.weight" not in after
    assert json.loads((last / "checkpoint.json").read_text())["training"]["teacher"]["is_separate_copy"]
    actions = np.concatenate([episode.actions for episode in read_corpus(recipe.data, 8).train[0]])
    assert Policy.load(last).statistics.action.q99[0] == pytest.approx(actions[:, 0].max())


def test_a_flow_run_does_not_depend_on_its_micro_batches_or_a_resume(data, tmp_path):
    settings = {"flow": FLOW, "schedule": "constant"}
    whole = trained_weights(train(scratch_recipe(data, **settings), tmp_path / "whole"))
    train(scratch_recipe(data, steps=2, micro_batch_size=1, **settings), tmp_path / "parts")
    parts = trained_weights(train(scratch_recipe(data, micro_batch_size=3, **settings), tmp_path / "parts"))
    assert torch.cat([(parts[name] - whole[name]).flatten() for name in whole]).abs().quantile(0.99) < 1e-5


@pytest.mark.parametrize("flow", [None, FlowConfig(32, 2, 2, steps=8)], ids=["l1", "flow"])
def test_only_the_flow_head_learns_a_target_with_two_modes(flow):
    """Half the demonstrations pass an obstacle on the left, and half on the right, and nothing seen tells which."""
    torch.manual_seed(0)
    language = LanguageConfig(16, 1, 2, 2, 16, 8)
    config = ModelConfig(
        (), language, action_queries=2, head_heads=2, chunk_steps=2, action_size=1, state_size=2, flow=flow
    )
    model, size = AnchorAlignModel(config, backbone=torch.nn.Identity()), 128
    states = HiddenStates(
        [torch.ones(size, 3, 16)], 1, torch.tensor([[1, 2]] * size), torch.ones(size, dtype=torch.long)
    )
    optimiser, true = torch.optim.Adam(model.parameters(), 3e-3), torch.tensor([-1.0, 1.0]).repeat(size // 2)
    true = true[:, None, None].expand(-1, 2, 1)
    for _ in range(400):
        state, noise = torch.rand(size, 2), torch.randn(size, model.head.noise_size)
        errors = model.head.errors(states, model.state_token(states, state), true, noise)
        optimiser.zero_grad()
        ((model.actions(states, state) - true).abs() if errors is None else errors).mean().backward()
        optimiser.step()
    chunks = model.eval().actions(states, torch.rand(size, 2))
    shares = [((chunks - mode).abs().amax(dim=(1, 2)) < 0.25).float().mean() for mode in (-1, 1)]
    assert min(shares) > 0.35 if flow else min(shares) < 0.05


def test_a_vlm_that_is_incomplete_or_given_a_wrong_size_is_refused(vlms, data, tmp_path):
    with pytest.raises(AnchorAlignError, match="a token of 28 px"):
        student_of(lora_recipe(vlms["qwen2_5_vl"], data, image_px=100))
    with pytest.raises(AnchorAlignError, match="224 px only"):
        student_of(lora_recipe(vlms["prismatic"], data, image_px=448))
    shard = max(write_vlm(tmp_path, "smolvlm").glob("model-*"), key=lambda path: len(load_file(path)))
    save_file(dict(list(load_file(shard).items())[1:]), shard)
    with pytest.raises(AnchorAlignError, match="lacks 1 weights"):
        student_of(lora_recipe(tmp_path, data))
