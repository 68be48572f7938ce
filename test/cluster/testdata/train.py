"""An ordinary Gloo job, which reduces until the file "finish" appears."""

import itertools
import os
import pathlib
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
pathlib.Path(f"rank{rank}.pid").write_text(str(os.getpid()))

for step in itertools.count():
    values = torch.tensor([rank + 1, os.path.exists("finish")])
    dist.all_reduce(values)
    if step == 0:
        print(f"rank {rank} is training", flush=True)
    if values[1]:
        break
    time.sleep(0.05)

print(f"rank {rank} got {values[0]} after {os.environ['TORCHELASTIC_RESTART_COUNT']} restarts")
dist.barrier()
