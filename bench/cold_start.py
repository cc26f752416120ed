#!/usr/bin/env python3
"""Measures what hashcat and darktable cost with empty caches, and checks that they succeed.

    cold_start.py 'NAME VAR=VALUE ...' ...

Set-ups are named as for compare.py. CPU time includes helper processes, and memory is that of the
largest process. Linux only.
"""

import ctypes
import hashlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

Environment = dict[str, str]
Cost = tuple[float, int]

PASSWORD = b"abcd12"
BCRYPT = "$2b$04$abcdefghijklmnopqrstuublADMo0uhpSke2VuV8Ka1YEMb8qa9hW"
PR_SET_CHILD_SUBREAPER = 36


def run(command: list[str], env: Environment) -> tuple[str, Cost]:
    """Returns the output, and the CPU seconds and megabytes of all that the command started."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        seconds, megabytes = 0.0, 0
        while True:
            try:
                usage = os.wait4(-1, 0)[2]
            except ChildProcessError:
                break
            seconds += usage.ru_utime + usage.ru_stime
            megabytes = max(megabytes, usage.ru_maxrss >> 10)
        process.wait()
        output.seek(0)
        return output.read(), (seconds, megabytes)


def hashcat(mode: int, digest: str, mask: str) -> Callable[[Environment], Cost]:
    def crack(env: Environment) -> Cost:
        command = ["hashcat", f"-m{mode}", "-a3", "-D1", "--potfile-disable", digest, mask]
        output, cost = run(command, env)
        if f"{digest}:{PASSWORD.decode()}" not in output:
            sys.exit(f"hashcat did not crack {digest}:\n{output[-800:]}")
        return cost

    return crack


def darktable(env: Environment) -> Cost:
    # The first run only records the device, as disabled because it is a CPU.
    run(["darktable-cltest"], env)
    settings = Path(env["XDG_CONFIG_HOME"]) / "darktable" / "darktablerc"
    eighth_field = re.compile(r"^(cldevice_v4_[^=]*=(?:\S+ ){7})\S+", re.MULTILINE)
    settings.write_text(eighth_field.sub(r"\g<1>0", settings.read_text()))
    output, cost = run(["darktable-cltest"], env)
    if "FINALLY: opencl is AVAILABLE" not in output:
        sys.exit(f"darktable did not build its programs:\n{output[-800:]}")
    return cost


CLIENTS = {
    "hashcat MD5": hashcat(0, hashlib.md5(PASSWORD).hexdigest(), "abc?l?d?d"),
    "hashcat SHA-1": hashcat(100, hashlib.sha1(PASSWORD).hexdigest(), "abc?l?d?d"),
    "hashcat bcrypt": hashcat(3200, BCRYPT, "abcd?d?d"),
    "darktable-cltest": darktable,
}


def main() -> None:
    setups = {w[0]: dict(v.split("=", 1) for v in w[1:]) for w in map(shlex.split, sys.argv[1:])}
    if not setups:
        sys.exit(__doc__)
    # Helpers that detach from the client become our children, so their time is counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folders = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "POCL_CACHE_DIR")
    for client, measure in CLIENTS.items():
        for name, env in setups.items():
            with tempfile.TemporaryDirectory() as home:
                seconds, megabytes = measure(os.environ | dict.fromkeys(folders, home) | env)
            print(f"{client:18}{name:12}{seconds:7.1f} CPU s{megabytes:7} MB", flush=True)


if __name__ == "__main__":
    main()
