"""The CPU and memory limits of this process's control groups, in either version."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from llamaplan.basics.sizes import GIB
from llamaplan.machine.detection.facts import read_system_file


def quota_cores(root: Path) -> float | None:
    quotas = []
    for group in _groups(root, "cpu"):
        version_1 = [read_system_file(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        words = read_system_file(group / "cpu.max").split() or version_1
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def memory_limit_gib(root: Path) -> float | None:
    limits = (
        read_system_file(group / name)
        for group in _groups(root, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min((int(limit) / GIB for limit in limits if limit.isdigit()), default=None)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of all their parents, whose limits bind too.

    A container may see its own group at the top of the mount, under a path that is not there.
    """
    mount = root / "sys/fs/cgroup"
    for line in (read_system_file(root / "proc/self/cgroup") or "0::/").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            tops = {mount, mount / "unified"}
        elif controller in controllers.split(","):
            tops = {mount / controllers, mount / controller}
        else:
            continue
        steps = [step for step in PurePosixPath(path).parts[1:] if step != ".."]
        # The mount may begin at any parent: skip the steps that lie above it.
        for start in range(len(steps) + 1):
            if start == len(steps) or any((top / steps[start]).is_dir() for top in tops):
                for end in range(start, len(steps) + 1):
                    yield from (top.joinpath(*steps[start:end]) for top in tops)
                break
