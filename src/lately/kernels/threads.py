"""Hand blocks of work to threads. Kernels release the GIL, so the threads run side by side."""

import ctypes
import math
import os
import platform
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from lately import progress
from lately.errors import InputError

T = TypeVar("T")
_worker = threading.local()


def thread_count() -> int:
    """`LATELY_THREADS`, or else every core that this process may use."""
    if given := os.environ.get("LATELY_THREADS"):
        if not given.isdecimal() or int(given) < 1:
            raise InputError(f"LATELY_THREADS is {given!r}. Set it to a whole number from 1, or unset it.")
        return int(given)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores)


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The cores' worth of time that a container or a systemd unit may use. It still sees all the host's."""
    groups = root / "sys/fs/cgroup"
    folders = [groups]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            folders += [groups / folder for folder in (own, *own.parents)]
    limits = [[folder / "cpu.max"] for folder in folders]
    limits.append([groups / "cpu/cpu.cfs_quota_us", groups / "cpu/cpu.cfs_period_us"])  # cgroup v1
    quotas = []
    for files in limits:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            quotas.append(math.ceil(quota / period))
    return min((quota for quota in quotas if quota > 0), default=None)


def run_blocks(work: Callable[[int, int], T], total: int, size: int, label: str = "") -> list[T]:
    """Return `work(start, stop)` for each block of `size` in `range(total)`, in order; at least one."""
    if total <= size:
        return [work(0, total)]
    blocks = [(start, min(start + size, total)) for start in range(0, total, size)]
    nested = getattr(_worker, "busy", False)
    outcomes = (work(*block) for block in blocks) if nested else _in_threads(work, blocks)
    results = []
    with progress.task(label, total) as advance:
        for result, (start, stop) in zip(outcomes, blocks, strict=True):
            results.append(result)
            advance(stop - start)
    return results


def run_at_once(jobs: list[Callable[[], None]]) -> None:
    """For a few milliseconds of work, which cannot wait for threads to start. The caller takes part."""
    others = [_standing_pool(os.getpid()).submit(job) for job in jobs[1:]]
    jobs[0]()
    for job, other in zip(jobs[1:], others, strict=True):
        if other.cancel():
            job()
        else:
            other.result()


def release_freed_memory() -> None:
    """Call it between large jobs. glibc keeps what a thread frees for that thread's later small arrays."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@cache
def _standing_pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(thread_count())


def _in_threads(work: Callable[[int, int], T], blocks: list[tuple[int, int]]) -> Iterator[T]:
    # A pool for each call, so that one caller's long job never holds up another's.
    threads = thread_count()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "busy", True))
    running: deque[Future[T]] = deque()
    try:
        for block in blocks:
            running.append(pool.submit(work, *block))
            if len(running) > 8 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
