"""Each notebook runs from top to bottom, draws its figures, and shows what its text says."""

import os
import tempfile
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

# How many figures each draws, and its text's claims, as a last cell for its kernel.
EXPECTED = {
    "1-flood": (
        3,
        """
real, assumed = model.indices(), independent.indices()
assert assumed["S"].idxmax() == "Q" != real["S"].idxmax()
assert real["S"]["Ks"] < 0.05 < 0.1 < min(assumed["S"]["Ks"], real["structural"]["Ks"])
assert (real["correlative"][["Q", "Ks"]] < -0.05).all()
assert y_shuffled.std() > y.std() and y_shuffled.quantile(0.99) > y.quantile(0.99)
""",
    ),
    "2-intervals": (
        2,
        """
wide, narrow = (m.indices().eval("high - low")[exact.index] for m in (model, informed))
assert narrow.mean() < 0.6 * wide.mean()
assert (rmse["with a reference"] < rmse["the rows alone"]).all()
""",
    ),
    "3-consistency": (
        2,
        """
assert (atom_errors.median().pct_change().dropna() < -0.2).all(), atom_errors
for _, cells in study.performance().groupby("p"):
    assert (cells["component_error"].pct_change().dropna() < -0.5).all(), cells
    last = cells.iloc[-1]
    assert last["power"] == 1 and abs(last["stated_r2"] - last["true_r2"]) < 0.01, last
    assert last["component_error"] < 0.005 and abs(last["true_r2"] - sum(indices.values())) < 0.01
""",
    ),
    "4-explain-a-model": (
        2,
        """
assert explanation.r2 > 0.9 and 0.35 < observed.r2 < 0.6
assert all(set(share.nlargest(2).index) == {"bmi", "ltg"} for share in shares.values())
""",
    ),
    "5-beam": (
        1,
        """
assert abs(float(chance) / exact - 1) < 0.05
minor = effects.loc[["FX", "FY", "E"]].sum()
assert 1.2 * minor["deflection"] < minor["failure"]
assert abs(np.median(simulator(more)) / LIMIT - 1) < 0.25
""",
    ),
}

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_every_notebook_is_found():
    assert [path.stem for path in NOTEBOOKS] == list(EXPECTED)


@each_notebook
def test_a_notebook_is_stored_small_and_without_outputs(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert cells[0].source.startswith("LARGE = False")
    assert not any(cell.outputs or cell.execution_count for cell in cells)


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_and_bears_out_its_text(path, tmp_path):
    figures, claims = EXPECTED[path.stem]
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(claims))
    env = os.environ | {
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "IPYTHONDIR": str(tmp_path),
    }
    # A socket's path must be short, which pytest's own folders are not.
    with tempfile.TemporaryDirectory() as sockets:
        local = {"transport": "ipc", "ip": f"{sockets}/kernel"} if os.name == "posix" else {}
        client = NotebookClient(notebook, AsyncKernelManager(**local), timeout=300)
        client.execute(cleanup_kc=True, env=env, cwd=tmp_path)

    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == figures
    assert not [output.text for output in outputs if "Warning:" in output.get("text", "")]
