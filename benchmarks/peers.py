"""Time jhofd and its peers on the same samples, each in a process of its own.

    pip install -e ".[peers]"      # jaxgsa needs Python 3.12
    python benchmarks/peers.py

The cases are the dependent Ishigami function, then problems.sparse over p and over n. The first
call counts compilation but not imports; the warm call repeats it. Memory is the process's peak,
and the error is the sum over all terms of |S - exact S|. A method that passes a cap is skipped
at larger sizes. Writes peers.md, peers.csv, time_by_p.png and time_by_n.png.
"""

import argparse
import importlib
import multiprocessing
import os
import platform
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from peer_methods import METHODS, Indices

Row = dict[str, Any]
COLUMNS = {
    "problem": ("problem", "{}"),
    "p": ("p", "{:,}"),
    "n": ("n", "{:,}"),
    "method": ("method", "{}"),
    "first_s": ("first call (s)", "{:.2f}"),
    "warm_s": ("warm (s)", "{:.3f}"),
    "peak_mb": ("peak (MB)", "{:,.0f}"),
    "error": ("index error", "{:.3f}"),
    "note": ("note", "{}"),
}


def work(method: str, sample: Path, exact: Indices, cap: float, pipe: Connection) -> None:
    """Send each figure as soon as it is known, since the process may be stopped at any time."""
    warnings.simplefilter("ignore")
    sys.stdout = sys.stderr  # keep the peers' chatter out of the table
    estimate, modules = METHODS[method]
    try:
        for module in modules:
            importlib.import_module(module)
        X, y = np.load(sample).values()
        pipe.send({})  # restarts the cap's clock
        start = time.perf_counter()
        found = estimate(X, y)
        first = time.perf_counter() - start
        error = sum(abs(found.get(u, 0) - exact.get(u, 0)) for u in {*found, *exact})
        pipe.send({"first_s": first, "error": float(error)})
        # A slow call would take long to repeat, and show little unless it compiled.
        if first < cap / 2 or method in ("jhofd", "jaxgsa"):
            start = time.perf_counter()
            estimate(X, y)
            pipe.send({"warm_s": time.perf_counter() - start})
    except Exception as failure:
        reason = str(failure).partition("\n")[0][:80].replace("|", "/")
        pipe.send({"note": f"{type(failure).__name__}: {reason}"})


def measure(method: str, sample: Path, exact: Indices, cap: float, memory_gb: float) -> Row:
    """Run one method on one sample, and stop it at either cap."""
    context = multiprocessing.get_context("spawn")  # a fork would inherit this process's JAX
    results, pipe = context.Pipe(duplex=False)
    child = context.Process(target=work, args=(method, sample, exact, cap, pipe))
    child.start()
    pipe.close()
    process = psutil.Process(child.pid)
    row: Row = {"peak_mb": 0.0}
    deadline = time.monotonic() + cap + 30  # imports are not the method's time
    try:
        while "note" not in row:
            with suppress(psutil.NoSuchProcess):
                row["peak_mb"] = max(row["peak_mb"], process.memory_info().rss / 1e6)
            if results.poll(0.01):
                row |= results.recv()
                deadline = time.monotonic() + cap
            elif time.monotonic() > deadline:
                row["note"] = f"over {cap:g} s"
            elif row["peak_mb"] > 1000 * memory_gb:
                row["note"] = f"over {memory_gb:g} GB"
    except EOFError:
        child.join(5)
        if child.exitcode:
            row["note"] = f"exit code {child.exitcode}"
    finally:
        child.kill()
        child.join()
    return row


def run(options: argparse.Namespace) -> list[Row]:
    # Imported here because every child imports this file, and most have no use for JAX.
    import jax

    from jhofd import problems

    sizes = {(p, options.fixed_n) for p in options.p} | {(options.fixed_p, n) for n in options.n}
    cases = [(problems.ishigami(0.5), n) for n in options.ishigami]
    cases += [(problems.sparse(p), n) for p, n in sorted(sizes)]
    rows: list[Row] = []
    capped: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, "sample.npz")
        for problem, n in cases:
            assert problem.indices is not None
            p = len(problem.names)
            with jax.default_device(jax.devices("cpu")[0]):
                np.savez(sample, *(np.asarray(a, float) for a in problem.sample(options.seed, n)))
            for method in options.methods:
                row = {"problem": problem.name, "p": p, "n": n, "method": method}
                if any(c["method"] == method and c["p"] <= p and c["n"] <= n for c in capped):
                    row["note"] = "skipped"
                else:
                    row |= measure(method, sample, problem.indices, options.cap, options.memory)
                    if row.get("note", "").startswith("over"):
                        capped.append(row)
                rows.append(row)
                print(line(row), flush=True)
    return rows


def header() -> str:
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    titles = " | ".join(title for title, _ in COLUMNS.values())
    return f"{machine}\n\n| {titles} |\n|{'---|' * len(COLUMNS)}"


def line(row: Row) -> str:
    cells = (form.format(row[key]) if key in row else "" for key, (_, form) in COLUMNS.items())
    return f"| {' | '.join(cells)} |"


def draw(table: Any, x: str, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    table = table.dropna(subset="first_s").sort_values(x)
    if table.empty:
        return
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for method, rows in table.groupby("method", sort=False):
        colour = f"C{list(METHODS).index(method)}"
        axes.loglog(rows[x], rows["warm_s"], "o-", color=colour, label=method)
        axes.loglog(rows[x], rows["first_s"], "o:", color=colour, fillstyle="none")
    axes.set(xlabel=x, ylabel="seconds", title=f"{title}: warm (solid), first call (dotted)")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=150)


def report(rows: list[Row], options: argparse.Namespace) -> None:
    import pandas as pd

    out, p, n = options.out, options.fixed_p, options.fixed_n
    (out / "peers.md").write_text("\n".join([header(), *map(line, rows), ""]))
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    table.to_csv(out / "peers.csv", index=False)
    sparse = table[table["problem"] == "sparse"]
    draw(sparse[sparse["n"] == n], "p", f"n = {n:,}", out / "time_by_p.png")
    draw(sparse[sparse["p"] == p], "n", f"p = {p:,}", out / "time_by_n.png")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def add(flag: str, default: Any, text: str, **settings: Any) -> None:
        parser.add_argument(flag, default=default, help=f"{text} (%(default)s)", **settings)

    memory = round(psutil.virtual_memory().total / 2e9, 1)
    add("--methods", list(METHODS), "what to run", nargs="+", choices=METHODS, metavar="METHOD")
    add("--p", [10, 30, 100, 1000], "numbers of inputs, at --fixed-n", nargs="*", type=int)
    add("--n", [500, 2000, 20_000, 200_000], "numbers of rows, at --fixed-p", nargs="*", type=int)
    add("--fixed-n", 2000, "rows while p varies", type=int)
    add("--fixed-p", 10, "inputs while n varies", type=int)
    add("--ishigami", [1000], "numbers of rows for Ishigami", nargs="*", type=int, metavar="N")
    add("--cap", 25, "seconds allowed for one call", type=float)
    add("--memory", min(memory, 6), "GB allowed for one process", type=float)
    add("--seed", 0, "seed of the samples", type=int)
    add("--out", Path("build/peers"), "output folder", type=Path)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print(header(), flush=True)
    report(run(options), options)


if __name__ == "__main__":
    main()
