"""The operator's console: live status, and keys."""

import os
import time

from rclpy.node import Node
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from anchor_align_ros.errors import AnchorAlignError
from anchor_align_ros.nodes.arm_client import ArmClient, Trials
from anchor_align_ros.nodes.keyboard import Draft, Keyboard
from anchor_align_ros.nodes.parameters import declare_parameters, read_parameters
from anchor_align_ros.nodes.process import ros_node
from anchor_align_ros.nodes.robot_options import ConsoleParameters
from anchor_align_ros.nodes.supervisor import NODES_OUTPUT_FD
from anchor_align_ros.robot.profile_files import load_robot_profile
from anchor_align_ros.signals import note_stop_signals

_REQUESTS = {"e": "enable", "h": "home", "p": "park", "o": "release", "c": "clear", "q": "close"}
_KEYS = (
    "e enable, SPACE or any other key stop, h home, p park, o open gripper, c clear fault, i instruction, "
    "y success, n failure, q quit"
)
_STYLES = {"running": "bold green", "fault": "bold red", "disabled": "bold", "absent": "bold red"}
_NEEDS_STOP_KEY = ("parking", "closing")
_REDRAW_S, _LINGER_S = 0.2, 0.5


class Operator:
    def __init__(self, client: ArmClient, trials: Trials):
        self.news = ""
        self.draft: Draft | None = None  # the instruction being typed
        self._client, self._trials = client, trials

    def press(self, keys: str) -> None:
        try:
            if self.draft is None:
                self.news = self._act(keys)
            else:
                self._type(keys)
        except AnchorAlignError as refusal:
            self.news = str(refusal)

    def _act(self, key: str) -> str:
        client = self._client
        if key in _REQUESTS:
            client.request(_REQUESTS[key])
            return f"The last request was: {_REQUESTS[key]}."
        if key in ("y", "n"):
            self._trials.judge(success=key == "y")
            return f"Recorded a {'success' if key == 'y' else 'failure'} in {self._trials.log.path}."
        client.request("stop")  # also before typing, because no key can stop the arm meanwhile
        if key == "i":
            self.draft = Draft()
            return "Type the instruction, then Enter. Escape keeps the old one."
        if key == "r" and client.offers("new_scene"):
            client.instruct(client.request("new_scene"))
            return "A new scene."
        return "Stopped."

    def _type(self, keys: str) -> None:
        assert self.draft is not None
        (draft := self.draft).type(keys)
        if draft.is_done:
            self.draft, self.news = None, "The instruction stays as it was."
            if not draft.is_cancelled:
                self._client.instruct(draft.text)
                self.news = f"The instruction is now: {draft.text}"

    def view(self) -> Table:
        client, arm, trials = self._client, self._client.arm, self._trials
        table = Table.grid(padding=(0, 2))
        table.add_row("arm", client.mode.upper(), style=_STYLES.get(client.mode, "bold yellow"))
        chunks = f"{arm.get('trial.chunks_played', 0)} chunks played, {arm.get('trial.chunks_dropped', 0)} dropped"
        rows = {
            "fault": arm.get("fault"),
            "warning": arm.get("warning"),
            "policy": client.policy_state,
            "direction": client.direction,
            "instruction": client.policy.get("instruction") if self.draft is None else f"> {self.draft.text}_",
            "tool": "tools_m" in arm and f"{arm['tools_m']} m, gripper {arm['grippers']}",
            "trial": f"{float(arm.get('trial.duration_s', 0)):.1f} s, {chunks}",
            "judged": f"{trials.successes} of {trials.count} succeeded",
            "keys": _KEYS + (", r new scene" if client.offers("new_scene") else ""),
            "": self.news,
        }
        for name, text in rows.items():
            if text:
                table.add_row(name, text)
        return table


def _relay_output(screen: Console) -> None:
    """Shows the other nodes' output above the status, which would otherwise draw over it."""
    if (descriptor := os.environ.get(NODES_OUTPUT_FD)) and (output := os.read(int(descriptor), 2**20)):
        screen.print(Text.from_ansi(output.decode(errors="replace").rstrip()), soft_wrap=True)


def _operate(client: ArmClient, trials: Trials) -> None:
    operator, signals = Operator(client, trials), note_stop_signals()
    screen = Console(markup=False, emoji=False, highlight=False)
    drawn_s, needed_s = 0.0, time.monotonic()
    with Keyboard() as keyboard, Live(console=screen, auto_refresh=False) as live:
        while client.mode != "closed" or not signals:
            client.spin()
            trials.follow()
            now_s = time.monotonic()
            if not signals or client.mode in _NEEDS_STOP_KEY:  # an arm parks after the signal
                needed_s = now_s
            elif now_s - needed_s > _LINGER_S:
                break
            is_ready = keyboard.is_terminal or client.mode not in ("absent", "connecting")
            if is_ready and (keys := keyboard.read()):
                news = operator.news
                operator.press(keys)
                if not screen.is_terminal and operator.news != news:
                    print(operator.news, flush=True)
            elif now_s - drawn_s < _REDRAW_S:
                continue
            _relay_output(screen)
            live.update(operator.view(), refresh=True)
            drawn_s = now_s
        live.update(operator.view())
    screen.line()


def main() -> None:
    with ros_node(lambda: Node("console")) as node:
        declare_parameters(node, ConsoleParameters, read_only=True)
        parameters, client = read_parameters(node, ConsoleParameters), ArmClient(node)
        profile = load_robot_profile(parameters.profile)
        _operate(client, Trials(client, profile, parameters))


if __name__ == "__main__":
    main()
