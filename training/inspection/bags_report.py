"""`anchor-align inspect` for one bag or many."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from anchor_align_ros.errors import InputError
from anchor_align_ros.workers import core_count, run_in_processes
from training.bags.reader import Bag
from training.conversion.sources import Sources
from training.files import printable
from training.inspection.bag import describe_bag
from training.inspection.draft_profile import draft_profile, shipped_profile_for


def describe_bags(sources: Sources, msg_folder: Path | None) -> dict[str, Any]:
    answers = dict(run_in_processes(partial(_describe, sources, msg_folder), sources.bags, core_count()))
    bags = [answer for bag in sources.bags if isinstance(answer := answers[bag], dict)]
    causes = {bag.path: str(answer) for bag, answer in answers.items() if not isinstance(answer, dict)}
    failures = {sources.name_of(path): cause for path, cause in (sources.problems | causes).items()}
    if not bags:
        raise InputError(printable(" ".join(f"{name}: {cause}" for name, cause in failures.items())))
    topics = _together([topic for bag in bags for topic in bag["topics"]])
    return {
        "format_version": 1,
        "kind": "bags",
        "message_count": sum(bag["message_count"] for bag in bags),
        "topics": bags[0]["topics"] if len(bags) == 1 else topics,
        "bags": bags,
        "failures": failures,
        "shipped_profile": shipped_profile_for(topics),
        "draft_profile": draft_profile(topics),
    }


def _describe(sources: Sources, msg_folder: Path | None, bag: Bag) -> dict[str, Any] | str:
    try:
        return describe_bag(bag, sources.name_of(bag.path), msg_folder)
    except InputError as error:
        return str(error)


def _together(topics: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Counts add up, joints' ranges widen, and the rate is the lowest."""
    merged: dict[str, dict[str, Any]] = {}
    for topic in sorted(topics, key=lambda topic: topic["name"]):
        total = merged.get(topic["name"], {"count": 0, "gap_count": 0, "rate_hz": None})
        joints = dict(total.get("joints", {}))
        for name, seen in topic.get("joints", {}).items():
            before = joints.get(name, seen)
            joints[name] = before | {"min": min(before["min"], seen["min"]), "max": max(before["max"], seen["max"])}
        merged[topic["name"]] = {
            **{key: value for key, value in (total | topic).items() if key != "gaps"},
            **{key: total[key] + topic[key] for key in ("count", "gap_count")},
            "rate_hz": min(filter(None, (total["rate_hz"], topic["rate_hz"])), default=None),
            **({"joints": joints} if joints else {}),
        }
    return list(merged.values())


def format_bags(report: dict[str, Any]) -> str:
    lines = [line for bag in report["bags"] for line in (*_bag_lines(bag), "")]
    lines += [f"failed: {name}: {cause}" for name, cause in report["failures"].items()]
    if report["shipped_profile"]:
        lines.append(f"It has the topics of the profile {report['shipped_profile']}. `convert` checks what they hold.")
    elif report["draft_profile"]:
        lines += ["No shipped profile has these topics. --draft-profile FILE saves this one:", ""]
        lines += report["draft_profile"].splitlines()
    else:
        lines.append("There are no joint states, so no profile can be drafted.")
    return "\n".join(map(printable, lines))


def _bag_lines(bag: dict[str, Any]) -> Iterator[str]:
    files = f", in {len(bag['files'])} files" * (len(bag["files"]) > 1)
    yield f"{bag['name']}: {bag['message_count']} messages over {bag['duration_s']:.1f} s{files}"
    name_width, type_width = (max((len(topic[key]) for topic in bag["topics"]), default=0) for key in ("name", "type"))
    for topic in bag["topics"]:
        rate = f"{topic['rate_hz']:.1f} Hz" if topic["rate_hz"] else ""
        content = topic.get("format") or (f"{len(topic['joints'])} joints" if topic.get("joints") else "")
        names = f"{topic['name']:<{name_width}}  {topic['type']:<{type_width}}"
        yield f"  {names} {topic['count']:>7} {rate:>10}  {content}".rstrip()
        if topic["gaps"]:
            longest = max(topic["gaps"], key=lambda gap: gap["length_s"])
            yield "    gaps: {}, the longest {length_s:.2f} s from {at_s:.2f} s".format(topic["gap_count"], **longest)
    yield from (f"  warning: {warning}" for warning in bag["warnings"])
