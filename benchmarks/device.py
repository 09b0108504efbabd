"""Check and time an accelerator in under ten minutes: `python benchmarks/device.py`.

It runs the numerical tests there, compares its results with the CPU's, and times the jobs that
have an aim on an H100. Each part is a process of its own with a time limit, so that one failure
costs no other figure. The report is printed and written to `--out`. It needs the `test` extra.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
SECONDS_IN_ALL, SECONDS_FOR_CHECKS, SECONDS_FOR_A_JOB = 570, 270, 120
TESTS = ["tests/core", "tests/studies/test_replicate.py", "tests/results/test_conditional.py"]
TINY_TESTS = ["tests/runtime/test_devices.py"]
JOBS = ("first_call", "replicates", "replications", "published", "shapley", "wide")
# The largest difference allowed between devices, in indices or in standard deviations of y.
TOLERANCE = 0.005


def run(arguments: list, seconds: float, **settings: str) -> tuple[bool, str]:
    """Whether a Python process succeeded in time, and what it printed."""
    # Several processes share the device, so none may take most of its memory at the start.
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | settings
    command = [sys.executable, *map(str, arguments)]
    # A file, since workers that outlive a stopped process would hold a pipe open.
    with tempfile.TemporaryFile("w+") as log:
        try:
            streams = {"stdout": log, "stderr": log, "timeout": max(seconds, 0)}
            status = subprocess.run(command, cwd=HERE.parent, env=env, **streams).returncode
            ending = f"exit status {status}" * bool(status)
        except subprocess.TimeoutExpired:
            ending = f"stopped after {max(seconds, 0):.0f} s"
        log.seek(0)
        return not ending, f"{log.read()}{ending}".strip()


def compared(cpu: Path, device: Path) -> tuple[bool, str]:
    """A table of the largest difference in each result."""
    lines, agree = ["| result | largest difference from the CPU |", "|---|---|"], True
    with np.load(cpu) as expected, np.load(device) as found:
        for name in expected:
            difference = np.abs(found[name] - expected[name]).max()
            agree &= bool(difference <= TOLERANCE)
            lines.append(f"| {name} | {difference:.2g} |")
    return agree, "\n".join(lines)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="build/device", help="the report's folder")
    parser.add_argument("--tiny", action="store_true", help="small sizes, to try it on a CPU")
    options = parser.parse_args()
    out, began, verdicts = options.out.resolve(), time.monotonic(), {}
    out.mkdir(parents=True, exist_ok=True)
    (out / "report.md").write_text("")
    script = [HERE / "device_jobs.py", *["--tiny"] * options.tiny]

    def record(name: str, passed: bool, text: str) -> None:
        verdicts[name] = passed
        section = f"## {name}{'' if passed else ': FAILED'}\n\n{text}\n"
        print(section, flush=True)
        with (out / "report.md").open("a") as report:
            print(section, file=report)

    workers = min(8, (os.cpu_count() or 1) // 2)
    tests = (
        TINY_TESTS if options.tiny else [*TESTS, "--continue-on-collection-errors", "-n", workers]
    )
    with ThreadPoolExecutor(1 if options.tiny else 3) as pool:
        tested = pool.submit(run, ["-m", "pytest", "-q", "--tb=line", *tests], SECONDS_FOR_CHECKS)
        results = [
            pool.submit(run, [*script, "results", out / f"{name}.npz"], SECONDS_FOR_CHECKS, **where)
            for name, where in [("cpu", {"JAX_PLATFORMS": "cpu"}), ("device", {})]
        ]
    record("numerical tests", *tested.result())
    failures = [result.result() for result in results if not result.result()[0]]
    agreement = failures[0] if failures else compared(out / "cpu.npz", out / "device.npz")
    record("agreement with the CPU", *agreement)
    for job in JOBS:
        left = SECONDS_IN_ALL - (time.monotonic() - began)
        record(job.replace("_", " "), *run([*script, job], min(left, SECONDS_FOR_A_JOB)))
    return all(verdicts.values())


if __name__ == "__main__":
    sys.exit(not main())
