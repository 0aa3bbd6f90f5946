"""The losses, the teacher and the adapters, against the paper's formulas."""

import copy

import numpy as np
import pytest
import torch
from scipy.special import logsumexp

from anchor_align_ros.errors import CheckpointError, InputError
from anchor_align_ros.model.base_vlm import find_prismatic, load_prismatic
from anchor_align_ros.model.interfaces import HiddenStates
from anchor_align_ros.model.loading import load_checkpoint
from anchor_align_ros.model.own_layout import Adapters
from anchor_align_ros.robot.directions import DIRECTION_WORDS, NO_DIRECTION
from training.trainer.corpus import read_corpus
from training.trainer.feed import StepData
from training.trainer.learner import Learner, learning_rate
from training.trainer.losses import Totals, anchor_loss
from training.trainer.machine import open_accelerator
from training.trainer.objective import Objective
from training.trainer.run import train
from training.trainer.samples import Samples
from training.trainer.saving import save_step
from training.trainer.start import make_student, open_start

from training_rig import lora_recipe, metrics, scratch_recipe, write_base, write_data

MOVING_AND_STILL, STILL = np.array([0, 6, 12, 17]), np.array([15, 16])


class Rig:
    def __init__(self, recipe, dtype=torch.float32):
        corpus = read_corpus(recipe.data, recipe.chunk_steps)
        self.student = make_student(open_start(recipe, corpus), recipe, corpus, print)
        self.base = copy.deepcopy(self.student.model.backbone)
        self.samples = Samples(corpus.train[0], self.student)
        self.learner = Learner(Objective(self.student, None, recipe, dtype), recipe, open_accelerator(recipe))

    def data(self, indices):
        return StepData([self.samples.batch(indices)], self.samples.totals(indices))

    def steps(self, count, indices=MOVING_AND_STILL):
        return [self.learner.step(step, self.data(indices)) for step in range(count)]


@torch.no_grad()
def losses_by_formula(rig, batch):
    """Sample by sample, without padding, in float64, and against a real copy of the base."""
    model, errors, squares, entropies = rig.student.model.eval(), [], [], []
    output_layer = rig.base.language.embed_tokens.weight.double().numpy()
    for frames, ids, length, state, actions, direction, *_ in zip(*batch, strict=True):
        inputs = frames[None], ids[None, :length], length[None]
        errors.append(np.abs(model(*inputs, state[None])[0].double().numpy() - actions.numpy()))
        ours, theirs = (torch.cat(each(*inputs).layers).double().numpy() for each in (model.backbone, rig.base))
        squares.append((ours - theirs)[:, : 512 + length] ** 2)
        if direction != NO_DIRECTION:
            weight, bias = (each.double().numpy() for each in model.align_projector.parameters())
            logits = output_layer @ (weight @ ours[-1, 511 + length] + bias)
            entropies.append(logsumexp(logits) - logits[rig.student.tokenizer.encode(DIRECTION_WORDS[direction])[0]])
    by_layer = [layer.mean() / 2 for layer in np.concatenate(squares, axis=1)]
    return np.mean(errors), np.mean(by_layer), np.mean(entropies)


def test_each_loss_and_their_sum_follow_the_formulas(base, data):
    rig = Rig(lora_recipe(base, data, head_noise=False))
    rig.steps(2)
    batch = rig.samples.batch(MOVING_AND_STILL)
    assert len(set(batch.prompt_lengths.tolist())) == 2
    assert batch.directions.tolist() == [0, 1, 2, NO_DIRECTION]
    action, anchor, align = losses_by_formula(rig, batch)
    assert anchor > 1e-3
    (figures,) = rig.steps(1)
    assert [figures[name] for name in ("action", "anchor", "align")] == pytest.approx([action, anchor, align], rel=1e-4)
    assert figures["loss"] == pytest.approx(action + 0.1 * anchor + 0.02 * align, rel=1e-4)


@torch.no_grad()
def test_the_recall_loss_asks_the_queries_for_the_words_that_set_an_instruction_apart(data):
    rig = Rig(scratch_recipe(data, recall_weight=0.5, goal_weight=0))
    batch, backbone = rig.samples.batch(MOVING_AND_STILL[:2]), rig.student.model.backbone
    states, table = backbone(*batch[:3]), backbone.language.embed_tokens.weight.numpy()
    surprises = []
    for row, words in enumerate([["lift", "cup"], ["put", "small", "red", "block", "on", "plate"]]):
        ids = [token for word in words for token in rig.student.tokenizer.encode(f" {word}")]
        queries = states.layers[0][row, states.action_positions[row]].numpy()
        logits = queries / np.sqrt((queries**2).mean(axis=1, keepdims=True)) @ table.T
        surprises.append((logsumexp(logits, axis=1, keepdims=True) - logits)[:, ids].mean())
    with torch.enable_grad():
        (figures,) = rig.steps(1, MOVING_AND_STILL[:2])
    assert figures["recall"] == pytest.approx(np.mean(surprises), rel=1e-3)
    assert figures["loss"] == pytest.approx(figures["action"] + 0.02 * figures["align"] + 0.5 * figures["recall"])


def test_the_goal_loss_asks_the_queries_for_the_state_in_which_the_gripper_next_acts(data):
    recipe = scratch_recipe(data, chunk_steps=2)
    rig, episode = Rig(recipe), read_corpus(recipe.data, 2).train[0][0]
    batch = rig.samples.batch(steps := np.array([0, 5, 6]))  # the gripper closes at step 6
    goals = rig.student.statistics.proprio.normalise(episode.states[[6, 6, -1]])
    states = rig.student.model.backbone(*batch[:3])
    held = states.layers[-1][:, states.action_positions[0], :7].mean(dim=1).detach().numpy()
    assert rig.steps(1, steps)[0]["goal"] == pytest.approx(((held - goals) ** 2).mean(), rel=1e-4)


def test_anchor_loss_has_no_gradient_from_queries_or_padding():
    last_prompt = torch.tensor([5, 7])
    student, teacher = (
        HiddenStates([torch.randn(2, 12, 4, requires_grad=True) for _ in range(3)], 3, torch.empty(0), last_prompt)
        for _ in range(2)
    )
    anchor_loss(student, teacher, Totals(2, 8, 0)).backward()
    for layer in student.layers:
        assert (layer.grad != 0).all(-1).tolist() == [[True] * 6 + [False] * 6, [True] * 8 + [False] * 4]
        assert not layer.grad[0, 6:].any()
        assert not layer.grad[1, 8:].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_anchor_loss_starts_at_zero_and_the_loss_falls(base, data, dtype):
    rig = Rig(lora_recipe(base, data, learning_rate=3e-3), dtype)
    first, second, *_, last = rig.steps(5, MOVING_AND_STILL[:2])
    assert first["anchor"] == 0 < second["anchor"]
    assert last["loss"] < first["loss"]
    assert {each.dtype for each in rig.learner.trained.values()} == {torch.float32}
    assert {each.dtype for name, each in rig.learner.parameters.items() if name not in rig.learner.trained} == {dtype}


def test_base_weights_never_change_and_every_linear_layer_but_the_output_is_adapted(base, data):
    rig = Rig(lora_recipe(base, data))
    before = {name: each.clone() for name, each in rig.learner.parameters.items()}
    rig.steps(3)
    changed = {name for name, each in rig.learner.parameters.items() if not each.equal(before[name])}
    linears = [name for name, module in rig.base.named_modules() if isinstance(module, torch.nn.Linear)]
    adapters = {f"backbone.{name}.lora_{factor}" for name in linears for factor in "AB"}
    assert {name for name in changed if name.startswith("backbone.")} == adapters | {"backbone.action_queries.weight"}
    assert changed == set(rig.learner.trained)
    stored = load_prismatic(find_prismatic(str(base))).tensors
    assert all(rig.learner.parameters[name].equal(stored[name]) for name in stored.keys() - changed)


def test_a_batch_with_no_direction_trains_normally(base, data):
    rig = Rig(lora_recipe(base, data, learning_rate=3e-3, head_noise=False))
    assert (rig.samples.directions[STILL] == NO_DIRECTION).all()
    first, _, last = rig.steps(3, STILL)
    assert first["align"] == last["align"] == 0
    assert last["action"] < first["action"]


def test_saved_adapters_give_the_actions_of_the_model_in_training(base, data, tmp_path):
    rig = Rig(lora_recipe(base, data))
    rig.steps(2)
    folder = save_step(tmp_path, 2, rig.student, Adapters(rank=4, alpha=8, on_base=True), rig.learner, {})
    (batch,), totals = rig.data(MOVING_AND_STILL)
    merged = load_checkpoint(folder).model.float().eval()
    torch.testing.assert_close(
        merged(*batch[:4]), rig.learner.evaluate(batch, totals, False).actions, atol=2e-5, rtol=0
    )


@pytest.mark.parametrize(
    ("method", "losses", "has_adapters"),
    [("cloning", [], True), ("anchor", ["anchor"], True), ("align", ["align"], True), ("frozen", [], False)],
)
def test_each_baseline_is_one_option_away(base, data, tmp_path, method, losses, has_adapters):
    folder = train(lora_recipe(base, data, method=method, batch_size=2, log_every=1), tmp_path / "run")
    weights = {"action": 1, "anchor": 0.1, "align": 0.02}
    logged = {name: metrics(tmp_path / "run", f"train/{name}").get(2) for name in weights}
    assert [name for name in weights if logged[name]] == ["action", *losses]
    total = sum(weights[name] * logged[name] for name in ["action", *losses])
    assert metrics(tmp_path / "run", "train/loss")[2] == pytest.approx(total)
    name = "backbone.language.layers.0.q_proj.weight"
    stored, now = (
        load_prismatic(find_prismatic(str(base))).tensors[name],
        load_checkpoint(folder).model.get_parameter(name),
    )
    assert now.float().equal(stored) != has_adapters
    assert bool(metrics(tmp_path / "run", "validation/drift").get(2)) == has_adapters


def test_direction_words_must_be_single_tokens(data, tmp_path):
    base = write_base(tmp_path / "base", words=DIRECTION_WORDS[2:])
    with pytest.raises(CheckpointError, match="splits forward, backward"):
        train(lora_recipe(base, data), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_data_in_which_nothing_moves_cannot_be_aligned(base, tmp_path):
    data = write_data(tmp_path / "data", edit=lambda _, actions: actions * 1e-2)
    with pytest.raises(InputError, match="No chunk of this data has a direction"):
        train(lora_recipe(base, data), tmp_path / "run")


def test_the_papers_rate_is_constant_and_a_cosine_warms_up(base, data):
    paper = lora_recipe(base, data, steps=100)
    assert {learning_rate(paper, step) for step in range(100)} == {1e-2}
    cosine = paper.model_copy(update={"schedule": "cosine", "warmup_steps": 3})
    assert [learning_rate(cosine, step) for step in (0, 50, 100)] == pytest.approx([2.5e-3, 5e-3, 0])


def test_a_pretrained_output_layer_stays_frozen_even_without_a_teacher(base, data):
    trained = Rig(lora_recipe(base, data, tune="all", method="align")).learner.trained
    assert ("backbone.language.norm.weight" in trained, "backbone.language.embed_tokens.weight" in trained) == (
        True,
        False,
    )
