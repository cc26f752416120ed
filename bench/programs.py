#!/usr/bin/env python3
"""Runs whole programs on several OpenCL set-ups, and compares their time in kernels.

    programs.py [--only PATTERN] [--rounds N] [--kernels] [--json FILE] LIST 'NAME VAR=VALUE ...' ...

Each line of LIST is a program's name, its folder relative to LIST, and its command. Set-ups are
as for compare.py, and the first is the subject. Caches are kept, and the best round counts. A peer
counts only where what it read back agrees with the subject. Needs cc and numpy.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL

import numpy as np

HERE = Path(__file__).resolve().parent
# Contraction and rounding may flip a comparison, so a few words may differ outright.
ALLOWED_MISMATCH = 0.02


@dataclass
class Run:
    milliseconds: dict[str, float] = field(default_factory=dict)
    samples: list[int] = field(default_factory=list)

    @property
    def total(self) -> float:
        return sum(self.milliseconds.values())


def measure(timer: Path, folder: Path, command: list[str], env: dict[str, str]) -> Run | None:
    """Returns nothing for a run that did not reach its end, or launched no kernel."""
    report = timer.with_name("report")
    report.write_text("")
    preload = f"{env.get('LD_PRELOAD', '')} {timer}"
    env = os.environ | env | {"LD_PRELOAD": preload, "KERNEL_TIME_REPORT": str(report)}
    try:
        # Some drivers crash as they unload, after the report is written.
        subprocess.run(
            command, cwd=folder, env=env, stdout=DEVNULL, stderr=DEVNULL, timeout=300, check=False
        )
    except subprocess.TimeoutExpired:
        return None
    run = Run()
    for kind, *words in map(str.split, report.read_text().splitlines()):
        if kind == "kernel":
            run.milliseconds[words[0]] = int(words[2]) / 1e6
        else:
            run.samples += map(int, words)
    return run if run.milliseconds else None


def agrees(one: Run, other: Run) -> bool:
    """The samples' types are unknown, so they may be close as floats or as doubles."""
    if len(one.samples) != len(other.samples):
        return False
    a, b = (np.array(run.samples, np.uint64) for run in (one, other))

    def close(kind: type) -> np.ndarray:
        with np.errstate(all="ignore"):
            same = np.isclose(a.view(kind), b.view(kind), rtol=1e-2, atol=0, equal_nan=True)
        return np.asarray(same.reshape(len(a), -1).all(axis=1))

    return not len(a) or 1 - (close(np.float32) | close(np.float64)).mean() <= ALLOWED_MISMATCH


def cell(milliseconds: float | None) -> str:
    return f"{'failed':>12}" if milliseconds is None else f"{milliseconds:12.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kernels", action="store_true", help="show each kernel's time")
    parser.add_argument("--json", type=Path)
    parser.add_argument("list", type=Path)
    parser.add_argument("setups", nargs="+")
    args = parser.parse_args()
    setups = {w[0]: dict(v.split("=", 1) for v in w[1:]) for w in map(shlex.split, args.setups)}
    subject, *peers = setups

    rows, ratios, unconfirmed = {}, {}, []
    print(f"{'ms in kernels':32}" + "".join(f"{name:>12}" for name in setups))
    with tempfile.TemporaryDirectory() as scratch:
        timer = Path(scratch) / "kernel_time.so"
        cc = ["cc", "-O1", "-shared", "-fPIC", str(HERE / "kernel_time.c"), "-o", str(timer)]
        subprocess.run(cc, check=True)
        for name, folder, *command in map(shlex.split, args.list.read_text().splitlines()):
            if not re.search(args.only, name):
                continue
            best: dict[str, Run] = {}
            for setup in [*setups] * args.rounds:
                run = measure(timer, args.list.parent / folder, command, setups[setup])
                if run and (setup not in best or run.total < best[setup].total):
                    best[setup] = run
            rows[name] = {setup: run.total for setup, run in best.items()}
            ours = best.get(subject)
            right = [peer for peer in peers if ours and peer in best and agrees(ours, best[peer])]
            line = f"{name:32}" + "".join(cell(rows[name].get(setup)) for setup in setups)
            if ours and right:
                ratios[name] = min(best[peer].total for peer in right) / ours.total
                line += f"{ratios[name]:8.2f}x"
            elif peers:
                unconfirmed.append(name)
            print(
                line, *(f"({p} differs)" for p in peers if p in best and p not in right), flush=True
            )
            for kernel in ours.milliseconds if ours and args.kernels else []:
                times = (best.get(setup, Run()).milliseconds.get(kernel) for setup in setups)
                print(f"  {kernel[:30]:30}" + "".join(map(cell, times)))

    if args.json:
        args.json.write_text(json.dumps({"programs": rows, "speedup": ratios}))
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        print(
            f"{len(ratios)} programs: geometric mean {statistics.geometric_mean(ratios.values()):.2f}x,"
            f" median {statistics.median(ratios.values()):.2f}x, worst {ratios[worst]:.2f}x ({worst})"
        )
    if unconfirmed:
        sys.exit(f"no peer confirms the results of: {', '.join(unconfirmed)}")


if __name__ == "__main__":
    main()
