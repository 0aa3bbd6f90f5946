"""From datasets to batches."""

import colorsys
from collections import Counter

import numpy as np
import pytest
import torch

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.inputs import InputEncoder
from anchor_align_ros.inference.queries import FrameStorage
from anchor_align_ros.robot.directions import NO_DIRECTION
from training.trainer.augmentation import Augmentation
from training.trainer.corpus import read_corpus
from training.trainer.feed import Feed, Order, sample_weights
from training.trainer.samples import Samples
from training.trainer.start import make_student, open_start

from model_frames import prepare_frame
from small_checkpoint import frame
from training_rig import SIZE_PX, STEPS, scratch_recipe, write_data

CPU = torch.device("cpu")


def samples_of(data):
    recipe, corpus = scratch_recipe(data), read_corpus([str(data)], 8)
    student = make_student(open_start(recipe, corpus), recipe, corpus, print)
    return Samples(corpus.train[0], student), corpus.train[0], student


def test_report_24_training_sees_a_stored_frame_as_the_policy_does(data):
    samples, episodes, student = samples_of(data)
    assert len(samples) == 4 * (STEPS - 7)
    batch, episode, step = samples.batch(np.array([2 * (STEPS - 7) + 3])), episodes[2], 3
    encoder = InputEncoder(student.cameras, FrameStorage(SIZE_PX), student.tokenizer, student.statistics.proprio)
    images = {name: each[step] for name, each in episode.images.items()}
    (seen,) = encoder([(images, episode.states[step], episode.instruction)])
    np.testing.assert_array_equal(batch.frames[0], [prepare_frame(each, SIZE_PX) for each in seen.frames])
    assert batch.prompt_ids[0, : batch.prompt_lengths[0]].tolist() == seen.prompt_ids
    np.testing.assert_allclose(batch.state[0], seen.state, atol=1e-6)
    chunk = student.statistics.action.denormalise(batch.actions[0].numpy())
    np.testing.assert_allclose(chunk, episode.actions[step : step + 8], atol=2e-4)  # the rarest values are clipped


def test_standing_still_has_no_direction_although_it_is_far_from_zero_once_normalised(tmp_path):
    data = write_data(tmp_path / "data", edit=lambda _, actions: np.abs(actions))
    still = samples_of(data)[0].batch(np.array([3 * (STEPS - 7)]))
    assert still.actions[0, :, :3].mean(0).norm() > 1
    assert still.directions.tolist() == [NO_DIRECTION]


def test_statistics_leave_out_held_out_episodes_and_do_not_blow_up_a_still_channel(tmp_path):
    def edit(number, actions):
        actions[:, 3] *= 1e-2
        return actions * (100 if number == 4 else 1)

    samples, _, student = samples_of(write_data(tmp_path / "data", edit=edit))
    assert student.statistics.action.q99[0] == pytest.approx(0.01, abs=1e-3)
    assert student.statistics.action.mask == (True,) * 6 + (False,)
    assert samples.batch(np.arange(len(samples))).actions[..., 3].abs().max() < 0.01


def test_each_epoch_draws_every_sample_as_often_as_its_datasets_weight():
    order = Order(weights := np.repeat([2, 1, 0.5], [4, 6, 10]), seed=1)
    first, second = ([order[19 * epoch + place] for place in range(19)] for epoch in range(2))
    for epoch in (first, second):
        counts = Counter(epoch)
        assert [counts[index] for index in range(10)] == [2] * 4 + [1] * 6
        assert sum(index >= 10 for index in counts) == 5
    assert first != second
    assert Order(weights, seed=1)[19] == second[0]


def test_an_episodes_first_half_second_and_its_dataset_each_have_a_weight(data):
    recipe = scratch_recipe(data, opening_weight=10, chunk_steps=6)
    recipe = recipe.model_copy(update={"data": recipe.data * 2, "data_weights": (3, 1)})
    corpus = read_corpus(recipe.data, 6)
    student = make_student(open_start(recipe, corpus), recipe, corpus, print)
    weights = sample_weights(Samples([*corpus.train[0], *corpus.train[1]], student), corpus, recipe)
    assert weights.tolist() == ([30] * 5 + [3] * 2) * 4 + ([10] * 5 + [1] * 2) * 4


def test_workers_give_the_same_augmented_batches_and_report_a_damaged_frame(tmp_path):
    samples, *_ = samples_of(data := write_data(tmp_path / "data"))
    feed = Feed(samples, Order(np.ones(len(samples)), 0), scratch_recipe(data, augment=True))
    here, there = ([step.batches[0].frames for step in feed.steps(range(3), workers, CPU)] for workers in (0, 1))
    torch.testing.assert_close(here, there)
    plain = samples.batch(np.arange(len(samples))).frames
    assert not any(each.equal(augmented) for each in plain for augmented in here[0])
    for shard in data.glob("*train.tfrecord*"):
        shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(InputError, match=r"^Step \d+ of episode \d of bag cannot be read"):
        next(feed.steps(range(1), 1, CPU))


def test_augmentation_that_changes_nothing_is_the_policys_centre_crop():
    picture = frame(0, 224, 224)
    assert np.abs(Augmentation()(picture).astype(int) - prepare_frame(picture, 224)).mean() < 0.7


def test_a_crop_at_either_end_keeps_that_corner():
    picture = frame(0, 64, 64)
    np.testing.assert_array_equal(Augmentation(0, 0)(picture)[0, 0], picture[0, 0])
    np.testing.assert_array_equal(Augmentation(1, 0)(picture)[0, -1], picture[0, -1])


@pytest.mark.parametrize("seed", range(4))
def test_colours_change_by_the_papers_steps(seed):
    change, picture = Augmentation.draw(np.random.default_rng(seed)), frame(seed, 32, 32)
    pixels = (Augmentation(change.crop_x, change.crop_y)(picture).reshape(-1, 3) / 255 + change.brightness).clip(0, 1)
    pixels = ((pixels - pixels.mean(0)) * change.contrast + pixels.mean(0)).clip(0, 1)
    expected = [
        colorsys.hsv_to_rgb((hue + change.hue_turns) % 1, min(saturation * change.saturation, 1), value)
        for hue, saturation, value in (colorsys.rgb_to_hsv(*pixel) for pixel in pixels)
    ]
    np.testing.assert_allclose(change(picture).reshape(-1, 3), 255 * np.array(expected), atol=0.6)


def test_a_mixture_shares_one_meaning_and_one_set_of_statistics(data, tmp_path):
    faster = write_data(tmp_path / "faster", edit=lambda _, actions: actions * [3, 1, 1, 1, 1, 1, 1], name="mugs")
    mixed = read_corpus([str(data), str(faster)], 8)
    assert (mixed.name, list(map(len, mixed.train)), len(mixed.held_out)) == ("cups+mugs", [4, 4], 2)
    assert mixed.statistics.action.q99[0] == pytest.approx(0.03, abs=2e-3)
    with pytest.raises(InputError, match=r"cannot be mixed.*rate_hz"):
        read_corpus([str(data), str(write_data(tmp_path / "joints", "xarm7_joints"))], 8)


def test_data_that_cannot_be_trained_on_is_refused_with_its_cause(data, tmp_path):
    with pytest.raises(InputError, match="as long as a chunk, which is 64"):
        read_corpus([str(data)], 64)
    broken = write_data(tmp_path / "nan", edit=lambda number, actions: actions * (np.nan if number == 2 else 1))
    with pytest.raises(InputError, match="episode 2 of bag has NaN"):
        read_corpus([str(broken)], 8)
    (broken / "anchor_align.json").unlink()
    with pytest.raises(InputError, match="does not say what its numbers mean"):
        read_corpus([str(broken)], 8)
