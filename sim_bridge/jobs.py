"""The episodes that are still to be played, and which worker should take which."""

from collections import Counter, deque
from collections.abc import Collection, Iterable
from typing import NamedTuple

ATTEMPTS = 3


class Job(NamedTuple):
    task: int
    seed: int
    episode: int


class Jobs:
    def __init__(self, jobs: Iterable[Job]):
        self._by_task: dict[int, deque[Job]] = {}
        self._failures: Counter[Job] = Counter()
        for job in jobs:
            self._by_task.setdefault(job.task, deque()).append(job)

    def __len__(self) -> int:
        return sum(map(len, self._by_task.values()))

    def __bool__(self) -> bool:
        """The loop asks at every query, and counting would walk thousands of tasks."""
        return bool(self._by_task)

    def take(self, loaded_task: int | None, others_tasks: Collection[int | None]) -> Job | None:
        """Loading a task takes seconds, so a worker keeps to its own, and shares one only when no other is left."""
        if not self._by_task:
            return None
        task = loaded_task
        if task is None or task not in self._by_task:
            longest = max(self._by_task, key=lambda each: len(self._by_task[each]))
            task = next((each for each in self._by_task if each not in others_tasks), longest)
        job = self._by_task[task].popleft()
        if not self._by_task[task]:
            del self._by_task[task]
        return job

    def retry(self, job: Job) -> bool:
        """Puts it back, unless it has had all its attempts. Then its task goes to the end of the queue."""
        self._failures[job] += 1
        if self._failures[job] < ATTEMPTS:
            self._by_task.setdefault(job.task, deque()).appendleft(job)
        elif job.task in self._by_task:
            self._by_task[job.task] = self._by_task.pop(job.task)
        return self._failures[job] < ATTEMPTS
