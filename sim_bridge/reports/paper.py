"""The paper's success rates, and whether ours differ from them."""

from collections.abc import Sequence

# In percent, from the README and REPRODUCE.md of the authors' repository.
PAPERS_COLUMNS = ("", "_lan", "_object", "_swap", "_plus")
_ROWS = {
    "libero_spatial": (98.4, 97.0, 96.2, 22.6, 90.3),
    "libero_object": (100.0, 100.0, 89.6, 0.0, 83.6),
    "libero_goal": (97.2, 96.4, 76.6, 2.2, 72.8),
    "libero_10": (90.8, 89.8, 39.6, 0.6, 69.2),
}
_SPATIAL_PLUS = {"language": 87.2, "background": 99.6, "robot": 59.1, "camera": 96.3, "layout": 97.4}
_SPATIAL_PLUS |= {"light": 99.0, "noise": 96.9}
_CALVIN = {"1/5": 99.1, "2/5": 95.8, "3/5": 90.6, "4/5": 84.7, "5/5": 77.9, None: 77.9}
CALVIN_LENGTH = 4.5

_PERCENT: dict[tuple[str, str | None], float] = {
    (suite + column, None): percent
    for suite, row in _ROWS.items()
    for column, percent in zip(PAPERS_COLUMNS, row, strict=True)
}
_PERCENT |= {("libero_spatial_plus", category): percent for category, percent in _SPATIAL_PLUS.items()}
_PERCENT |= {("calvin_abc_d", part): percent for part, percent in _CALVIN.items()}

_DRIFT = 0.02  # what the authors allow between machines
_WIDEST_INTERVAL = 0.11  # what a whole category of Plus can reach


def papers_rate(benchmark: str, part: str | None) -> float | None:
    percent = _PERCENT.get((benchmark, part))
    return None if percent is None else round(percent / 100, 3)


def verdict(interval: Sequence[float], papers: float) -> str:
    low, high = interval
    if high < papers - _DRIFT:
        return "lower"
    if low > papers + _DRIFT:
        return "higher"
    return "consistent" if high - low <= _WIDEST_INTERVAL else "too few episodes"
