"""One diagnosis, from a checkpoint and its data to summary.json and report.html."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from anchor_align_ros.durable import replacing
from anchor_align_ros.errors import CheckpointError, InputError
from anchor_align_ros.inference.hardware import choose_device, choose_dtype
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.inference.policy import Policy
from anchor_align_ros.inference.runners import place
from anchor_align_ros.model.base_vlm import PRISMATIC_REPOSITORY
from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.model.loading import checkpoint_folder, load_checkpoint
from training.diagnosis.agreement import score_axis
from training.diagnosis.axes import AXES
from training.diagnosis.forgetting import measure_forgetting
from training.diagnosis.reader import Reader
from training.diagnosis.sensitivity import LEAST_RATIO, measure_sensitivity
from training.diagnosis.trajectories import Trajectory, read_trajectories
from training.files import parsing, printable, write_json, writing
from training.pages import rendered_page
from training.trainer.start import load_base_backbone

NO_BASE = "none"
SUMMARY_FILE, REPORT_FILE = "summary.json", "report.html"


def diagnose(
    options: PolicyOptions, data: Path, out: Path, samples: int, instructions: Sequence[str], base: str | None
) -> dict[str, Any]:
    _prepare(out)
    device = choose_device(options.device, options.precision)
    profile, trajectories, kind = read_trajectories(data)
    checkpoint = load_checkpoint(checkpoint_folder(options.checkpoint), options.statistics_key)
    profile.check_same_meaning(checkpoint.profile)
    own_base = (checkpoint.training or {}).get("base", PRISMATIC_REPOSITORY)
    policy = Policy(checkpoint, device, options.precision, plain=True)  # whose backbone may be called by itself
    for instruction in instructions:
        policy.check_instruction(instruction)
    reader = Reader(policy, checkpoint.model.backbone)
    dtype = choose_dtype(options.precision, device)

    forgetting = _forgetting(reader, checkpoint, base or own_base, base is not None, trajectories, samples, dtype)
    sensitivity = measure_sensitivity(policy, trajectories, instructions, samples)
    summary = {
        "format_version": 1,
        "checkpoint": options.checkpoint,
        "policy": policy.details,
        "data": {"path": str(data), "kind": kind, "episodes": len(trajectories)},
        "direction_convention": checkpoint.direction and checkpoint.direction.model_dump(),
        "axes": {
            name: score_axis(name, policy, reader if own_base else None, profile, trajectories, samples)
            for name in AXES
        },
        "follows_instruction": sensitivity["ratio"] >= LEAST_RATIO if sensitivity["samples"] else None,
        "instruction_sensitivity": sensitivity,
        "forgetting": forgetting,
    }
    page = rendered_page(Path(__file__).with_name(REPORT_FILE), summary | {"verdict": verdict_of(summary)})
    with writing(out):
        write_json(out / SUMMARY_FILE, summary)
        with replacing(out / REPORT_FILE) as draft:
            draft.write_text(page, encoding="utf-8", errors="replace")
    return summary


def _prepare(out: Path) -> None:
    """An earlier diagnosis is replaced, but never an evaluation's files of the same names."""
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    with parsing(path := out / SUMMARY_FILE, "a diagnosis"):
        is_ours = "axes" in json.loads(path.read_bytes()) if path.exists() else not (out / REPORT_FILE).exists()
    if not is_ours:
        raise InputError(f"{out} holds another report. Name a new folder for --out.")


def _forgetting(
    reader: Reader,
    checkpoint: Checkpoint,
    base: str | None,
    is_named: bool,
    trajectories: Sequence[Trajectory],
    samples: int,
    dtype: torch.dtype,
) -> dict[str, Any]:
    if base in (None, NO_BASE):
        return {"skipped": "No base was wanted." if is_named else "It was trained from scratch, so it has no base."}
    assert base is not None
    try:
        backbone = load_base_backbone(base, checkpoint.model.config, "this checkpoint")
    except CheckpointError as error:
        if is_named:
            raise
        return {"skipped": f"Its base cannot be loaded, so name it with --base. {error}"}
    place(backbone.eval(), reader.backbone.action_queries.weight.device, dtype)
    return {"base": base} | measure_forgetting(reader, Reader(reader.policy, backbone), trajectories, samples)


def verdict_of(summary: dict[str, Any]) -> str:
    if (follows := summary["follows_instruction"]) is None:
        return "The data has one instruction, which names no colour. Add --instruction to test whether it listens."
    size = f"{summary['instruction_sensitivity']['ratio']:.0%} of what another scene does"
    if follows:
        return f"It listens: another instruction changes its first actions by {size}."
    return f"It ignores its instruction: another one changes its first actions by only {size}."


def format_summary(summary: dict[str, Any]) -> str:
    columns = {"language": "language_accuracy", "action": "action_accuracy", "agreement": "agreement"}
    lines = [f"{'':<12}{'samples':>8}" + "".join(f"{name:>11}" for name in columns)]
    for name, axis in summary["axes"].items():
        shares = ("-" if axis[key] is None else f"{axis[key]:.0%}" for key in columns.values())
        lines.append(f"{name:<12}{axis['samples']:>8}" + "".join(f"{share:>11}" for share in shares))
    if "skipped" in (forgetting := summary["forgetting"]):
        lines.append(f"Forgetting was not measured. {printable(forgetting['skipped'])}")
    else:
        answers = "{before:.0%} of the visual questions before training, and {after:.0%} now."
        lines.append(f"Its last layer has drifted by {forgetting['drift_by_layer'][-1]:.0%}.")
        lines.append("It answered " + answers.format(**forgetting["visual_accuracy"]))
    return "\n".join([*lines, verdict_of(summary)])
