#!/usr/bin/env python3
"""Compares set-ups on API latency, memory, scaling, clpeak, CLBlast's SGEMM and hashcat's MD5.

    clients.py 'NAME VAR=VALUE ...' ...

Set-ups are named as for compare.py, and the first is the subject. The last column is how many
times better it is than the best of the others.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
Environment = dict[str, str]
Figures = dict[str, float]


def run(command: Sequence[str | Path], env: Environment) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {(done.stdout + done.stderr).strip()[-400:]}")
    return done.stdout


def build(folder: Path, name: str, *flags: str) -> None:
    subprocess.run(["cc", "-O2", HERE / f"{name}.c", "-o", folder / name, *flags], check=True)


def latency(folder: Path, env: Environment) -> Figures:
    """The best of five processes."""
    rounds = [dict(map(str.split, run([folder / "api_cost"], env).splitlines())) for _ in range(5)]
    return {name: min(float(figures[name]) for figures in rounds) for name in rounds[0]}


def memory(folder: Path, env: Environment) -> Figures:
    """With a cold cache. Helper processes are not counted."""
    with tempfile.TemporaryDirectory() as cache:
        cold = env | {"XDG_CACHE_HOME": cache, "POCL_CACHE_DIR": cache}
        command: list[str | Path] = ["time", "-f%M", "-o", folder / "peak", folder / "api_cost"]
        run(command, cold)
    return {"peak_resident_kb": float((folder / "peak").read_text())}


def scaling(folder: Path, env: Environment) -> Figures:
    cores = sorted(os.sched_getaffinity(0))
    figures = {}
    for kernel in ("nbody", "mandelbrot", "arx_hash"):
        command = [folder / "run_kernel", HERE / "kernels" / f"{kernel}.cl", folder / "out"]
        one, two = (
            float(run(["taskset", "-c", ",".join(map(str, used)), *command], env).split()[1])
            for used in (cores[:1], cores[:2])
        )
        figures[f"two_cores_{kernel}"] = one / two
    return figures


def clpeak(_: Path, env: Environment) -> Figures:
    figures = {}
    for option, unit in (("--compute-sp", "gflops"), ("--global-bandwidth", "gbps")):
        for kind, value in re.findall(r"(float\d*) *: *([\d.]+)", run(["clpeak", option], env)):
            figures[f"clpeak_{kind}_{unit}"] = float(value)
    return figures


def sgemm(folder: Path, env: Environment) -> Figures:
    return {"clblast_sgemm_gflops": float(run([folder / "sgemm"], env))}


def hashcat(_: Path, env: Environment) -> Figures:
    output = run(["hashcat", "-b", "-m0", "-D1", "--force", "--machine-readable"], env)
    rates = re.findall(r"^\d+:0:.*:(\d+)$", output, re.MULTILINE)
    return {"hashcat_md5_mhs": int(rates[0]) / 1e6}


MEASUREMENTS: list[Callable[[Path, Environment], Figures]] = [
    latency,
    memory,
    scaling,
    clpeak,
    sgemm,
    hashcat,
]


def main() -> None:
    setups = {w[0]: dict(v.split("=", 1) for v in w[1:]) for w in map(shlex.split, sys.argv[1:])}
    if len(setups) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build(folder, "api_cost", "-lOpenCL")
        build(folder, "run_kernel", "-lOpenCL")
        build(folder, "sgemm", "-lclblast", "-lOpenCL")
        build(folder, "fma_peak", "-march=native")
        home = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"), scratch)
        peak = float(run([folder / "fma_peak"], home)) * len(os.sched_getaffinity(0))
        print(f"FMA peak: {peak:.0f} GFLOPS\n{'':28}" + "".join(f"{name:>14}" for name in setups))
        for measure in MEASUREMENTS:
            results = [measure(folder, home | env) for env in setups.values()]
            for name in results[0]:
                own, *others = values = [figures[name] for figures in results]
                is_cost = name.endswith(("_ns", "_kb"))
                ratio = min(others) / own if is_cost else own / max(others)
                cells = "".join(f"{value:14.1f}" for value in values)
                print(f"{name:28}{cells}{ratio:9.2f}x", flush=True)


if __name__ == "__main__":
    main()
