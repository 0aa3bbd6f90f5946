import itertools
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, settings

from small_checkpoint import write_checkpoint

with suppress(ModuleNotFoundError):
    import triton  # noqa: F401  # tests hold torch and MuJoCo in one process, where it must come before Mesa

pytest.register_assert_rewrite("demo_bags")

_test_numbers = itertools.count()
REPOSITORY = Path(__file__).resolve().parents[1]
os.environ |= {"ROS_PYTHON_CHECK_FIELDS": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
settings.register_profile("repeatable", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("repeatable")


def _needed(path, reason):
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path


def _beside_the_repository(name):
    return _needed(REPOSITORY.parent / "shared" / name, f"there is no ../shared/{name}")


@pytest.fixture(scope="session")
def tfds_python():
    return _needed(REPOSITORY / ".venv-tfds/bin/python", "TFDS is not installed: run `make oracle`")


@pytest.fixture(scope="session")
def libero_python():
    return _needed(REPOSITORY / ".venv-libero/bin/python", "LIBERO is not installed: run `make libero`")


@pytest.fixture(scope="session")
def fixtures():
    """The authors' outputs, which are too large for the repository."""
    return _beside_the_repository("fixtures")


@pytest.fixture(scope="session")
def vendor_models():
    return _beside_the_repository("robots")


@pytest.fixture(scope="session")
def samples():
    """Bags and a dataset that other people's tools wrote."""
    return _beside_the_repository("samples")


@pytest.fixture(scope="session")
def full_checkpoint(fixtures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    subprocess.run([sys.executable, fixtures / "build_full_checkpoint.py", folder], check=True)
    yield folder
    shutil.rmtree(folder)  # 2.9 GB, which pytest would keep


@pytest.fixture(scope="session")
def smolvlm2():
    """The real weights, 1 GB, which tests cannot download on loopback."""
    return _needed(REPOSITORY / ".models/smolvlm2", "SmolVLM2 is not here: run `make models`")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(autouse=True)
def _without_the_users_state(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / f"state {next(_test_numbers)}"))
    monkeypatch.delenv("ANCHOR_ALIGN_TOKEN", raising=False)


@pytest.fixture
def checkpoint(tmp_path):
    return write_checkpoint(tmp_path / "a check: point")


class Command:
    """A process in a session of its own, so that anything it leaves behind can be found."""

    def __init__(self, arguments, environment):
        self.process = subprocess.Popen(
            list(map(str, arguments)),
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def family(self):
        members = []
        for process in psutil.process_iter():
            try:
                if os.getsid(process.pid) == self.process.pid and process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
            except (ProcessLookupError, psutil.NoSuchProcess):
                continue
        return members

    def finish(self):
        self.out, self.err = self.process.communicate(timeout=600)
        assert not psutil.wait_procs(self.family(), timeout=5)[1]
        return self.process.returncode

    def succeed(self):
        assert self.finish() == 0, self.err
        return self.out

    def only_error(self):
        assert self.finish() != 0
        assert self.err.startswith("error: "), self.err
        assert self.err.count("\n") == 1, self.err
        return self.err


@pytest.fixture
def start():
    started = []

    def start(*arguments, **environment):
        started.append(Command(arguments, environment))
        return started[-1]

    yield start
    for command in started:
        for process in command.family():
            process.kill()


@pytest.fixture
def anchor_align(start):
    return lambda *arguments, **environment: start(
        Path(sys.executable).with_name("anchor-align"), *arguments, **environment
    )
