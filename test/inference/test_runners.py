import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from anchor_align_ros.inference import hardware, runners
from anchor_align_ros.inference.cpu_linear import PackedLinear, pack_linears
from anchor_align_ros.inference.inputs import MAX_PROMPT_TOKENS, ModelInput
from anchor_align_ros.inference.runners import GraphRunner, plain_runner, tuned_runner
from anchor_align_ros.model.released import load_released

CPU = torch.device("cpu")
FRAME_SIZES = [(224, 224), (256, 256), (120, 300)]


def samples(*prompt_lengths):
    random = np.random.default_rng(0)
    for length in prompt_lengths:
        frames = [random.integers(0, 256, (*size, 3), np.uint8) for size in (FRAME_SIZES[length % 3], (256, 256))]
        yield ModelInput(frames, random.integers(0, 256, length).tolist(), random.uniform(-1, 1, 8))


@pytest.fixture
def model(checkpoint):
    return load_released(checkpoint).model


@pytest.fixture
def assert_equals_plain(checkpoint):
    plain = plain_runner(load_released(checkpoint).model, CPU, torch.float32)

    def check(run, lengths=(37, 40, 41, 37, MAX_PROMPT_TOKENS), tolerance=2e-5):
        queries = list(samples(*lengths))
        alone = [run([query])[0] for query in queries]  # kept, to catch a reused output buffer
        for results in (alone, run(queries)):
            np.testing.assert_allclose(results, plain(queries), atol=tolerance, rtol=0)

    return check


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 0.05)])
def test_the_tuned_path_equals_the_plain_one(model, assert_equals_plain, device, dtype, tolerance):
    assert_equals_plain(tuned_runner(model, torch.device(device), dtype), tolerance=tolerance)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_compiled_path_equals_the_plain_one(model, assert_equals_plain, monkeypatch):
    monkeypatch.setattr(runners, "MAX_PROMPT_TOKENS", 64)
    assert_equals_plain(tuned_runner(model, torch.device("cuda"), torch.float32, compiled=True), lengths=(37, 41))


def test_both_of_the_heads_ways_to_attend_agree(model, assert_equals_plain):
    for block in model.head.blocks:
        block.attend_in_few_products = block.attend_in_few_kernels
    assert_equals_plain(plain_runner(model, CPU, torch.float32), lengths=(37,))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_packed_weights_and_fused_activations_equal_the_plain_path(model, assert_equals_plain):
    """In float32, which oneDNN packs on every processor. bfloat16 takes the same code."""
    pack_linears(model, torch.float32)
    epilogues = {module.epilogue[0] for module in model.modules() if isinstance(module, PackedLinear)}
    assert epilogues == {"none", "gelu", "swish"}
    assert_equals_plain(plain_runner(model, CPU, torch.float32))


@pytest.mark.parametrize("layer", ["towers.0.blocks.0.mlp.0", "layers.0.gate.0", "head.blocks.0.ffn.1"])
def test_no_activation_hides_a_nan(model, device, layer):
    (weight,) = [each for name, each in model.named_parameters() if name.endswith(f"{layer}.weight")]
    weight.data[0] = torch.nan
    packed = copy.deepcopy(model)
    pack_linears(packed, torch.float32)  # as a processor with bfloat16 would
    others = plain_runner(packed, CPU, torch.float32), tuned_runner(copy.deepcopy(model), CPU, torch.float32, int8=True)
    for run in (tuned_runner(model, torch.device(device), torch.bfloat16), *others):
        assert np.isnan(run(list(samples(40)))).all()


def test_captured_graphs_serve_new_inputs_and_instructions_without_another_capture(
    model, assert_equals_plain, monkeypatch
):
    """A trace stands in for a CUDA graph: it too fixes shapes and Python values, and reuses its buffers."""
    captured = []

    def capture(function, buffers):
        if function is model:
            captured.append(tuple(buffers[1].shape))
        trace, output = make_fx(lambda *arguments: function(*arguments))(*buffers), function(*buffers)
        return lambda: output.copy_(trace(*buffers))

    monkeypatch.setattr(runners, "GPU_BUCKET_TOKENS", 128)
    plain_runner(model, CPU, torch.float32)
    run = GraphRunner(model, model.config, CPU, capture)
    assert captured == [(1, 256), (1, 128)]
    assert_equals_plain(run, lengths=(37, 128, 129, 50, 256))
    assert captured == [(1, 256), (1, 128), (4, 256)]


def test_the_query_neither_reads_a_value_back_nor_touches_another_device(model):
    """Either would break a CUDA capture, and both are errors on the meta device."""
    plain_runner(model, torch.device("meta"), torch.bfloat16)
    empty = partial(torch.empty, device="meta")
    ids, lengths = empty(1, 48, dtype=torch.long), empty(1, dtype=torch.long)
    assert model(empty(1, 2, 224, 224, 3, dtype=torch.uint8), ids, lengths, empty(1, 8)).shape == (1, 8, 7)


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_auto_precision_follows_the_processor(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert hardware.choose_dtype("auto", CPU) == expected
