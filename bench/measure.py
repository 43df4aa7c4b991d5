"""Runs a command and says what it cost. Linux only, since it reads /proc."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TICK = 0.005
# Reading every process's memory is dearer than noticing a new one.
TICKS_PER_MEMORY_SAMPLE = 4


@dataclass
class Cost:
    seconds: float
    processes: int
    requests: int
    tree_mib: float
    tillerman_mib: float


def read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def session_of(pid: str) -> int:
    fields = read(f"/proc/{pid}/stat").rpartition(") ")[2].split()
    return int(fields[3]) if fields else -1


def status_of(pid: str) -> dict[str, str]:
    lines = (line.partition(":") for line in read(f"/proc/{pid}/status").splitlines())
    return {key: value.strip() for key, _, value in lines}


def mib(status: dict[str, str], key: str) -> float:
    return int(status.get(key, "0").split()[0]) / 1024


def measure(argv: list[str], folder: Path, env: dict[str, str], audit_log: Path) -> Cost:
    logged = audit_log.stat().st_size
    known = set(os.listdir("/proc"))
    ours: set[str] = set()
    tree = own = 0.0
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(
            argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        try:
            tick = 0
            while process.poll() is None:
                alive = set(os.listdir("/proc"))
                ours.update(pid for pid in alive - known if pid.isdigit() and session_of(pid) == process.pid)
                known = alive
                if tick % TICKS_PER_MEMORY_SAMPLE == 0:
                    statuses = [status_of(pid) for pid in ours & alive]
                    tree = max(tree, sum(mib(status, "VmRSS") for status in statuses))
                    own = max([own] + [mib(s, "VmHWM") for s in statuses if s.get("Name") == "tillerman"])
                tick += 1
                time.sleep(TICK)
        finally:
            process.terminate()
        seconds = time.monotonic() - started
        if process.returncode != 0:
            output.seek(0)
            said = output.read().decode(errors="replace")[-4000:]
            raise SystemExit(f"bench: {' '.join(argv)} in {folder} ended with {process.returncode}:\n{said}")
    with audit_log.open("rb") as log:
        log.seek(logged)
        requests = sum(b'"stage":"RequestReceived"' in line for line in log)
    return Cost(seconds, len(ours), requests, tree, own)
