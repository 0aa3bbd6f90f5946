"""AdamW over one vector of weights. Each process keeps the state of its own share, and updates that."""

from collections.abc import Mapping
from itertools import groupby, pairwise

import torch
from accelerate import Accelerator
from torch import Tensor

MOMENTS = ("exp_avg", "exp_avg_sq")
ALIGNMENT = 64  # values; fast kernels want each weight to start at a round address


class ShardedAdamW:
    def __init__(
        self, vector: Tensor, gradient: Tensor, rates: Mapping[int, float], decay: float, accelerator: Accelerator
    ):
        """`rates` has the peak learning rate from each of these places in the vector on."""
        self._vector, self._accelerator = vector, accelerator
        count, units = accelerator.num_processes, len(vector) // ALIGNMENT
        self._shares = [slice(*ends) for ends in pairwise(ALIGNMENT * (units * n // count) for n in range(count + 1))]
        own = self._shares[accelerator.process_index]
        starts = [next(alike) for _, alike in groupby(rates, rates.get)]
        self._parts: list[tuple[slice, Tensor]] = []
        groups = []
        for start, stop in pairwise([*starts, len(vector)]):
            if len(weights := vector[place := slice(max(start, own.start), min(stop, own.stop))]):
                weights.grad = gradient[place]
                self._parts.append((place, weights))
                groups.append({"params": [weights], "peak_rate": rates[start]})
        self._adamw = torch.optim.AdamW(groups, weight_decay=decay, fused=True)

    def step(self, share_of_peak_rate: float) -> None:
        for group in self._adamw.param_groups:
            group["lr"] = share_of_peak_rate * group["peak_rate"]
        self._adamw.step()
        for rank, share in enumerate(self._shares if len(self._shares) > 1 else []):
            torch.distributed.broadcast(self._vector[share], rank)

    def gathered_moments(self) -> dict[str, Tensor]:
        """As whole vectors on the main process's CPU. Only one share at a time passes through a device."""
        accelerator = self._accelerator
        moments = {key: torch.empty(len(self._vector)) for key in MOMENTS if accelerator.is_main_process}
        for key in MOMENTS:
            for rank, share in enumerate(self._shares):
                if rank == accelerator.process_index:
                    values = torch.cat([self._adamw.state[weights][key] for _, weights in self._parts])
                else:
                    values = torch.empty_like(self._vector[share])
                if len(self._shares) > 1:
                    torch.distributed.broadcast(values, rank)
                if moments:
                    moments[key][share] = values
        return moments

    def load(self, moments: Mapping[str, Tensor], step: int) -> None:
        device = self._vector.device
        for place, weights in self._parts:
            state = {key: moments[key][place].to(device, copy=True) for key in MOMENTS}
            self._adamw.state[weights] = state | {"step": torch.tensor(float(step), device=device)}
