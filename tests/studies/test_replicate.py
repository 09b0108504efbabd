import jax
import numpy as np
import pandas as pd
import pytest

import jhofd
from jhofd._studies import replicate as _replicate

PROBLEM = jhofd.problems.li_rabitz(noise=0.2)
PUBLISHED = {"n": 300, "replications": 40, "method": "published", "steps": 30}


def sample(number, n=300):
    return PROBLEM.sample(jax.random.fold_in(jax.random.key(0), number), n)


@pytest.fixture(scope="module")
def study():
    return jhofd.replicate(PROBLEM, **PUBLISHED)


def test_a_replication_is_the_published_fit_of_its_sample(study):
    X, y = sample(17)
    fit = jhofd.core.greedy_hofd(X, y, steps=30)
    expected = fit.indices(X).S[fit.terms[:, 0] >= 0]
    np.testing.assert_allclose(study.table.query("replication == 17")["S"], expected, atol=1e-4)


def test_chunks_in_threads_agree_with_one_chunk():
    problem = jhofd.problems.sparse(40)
    many, few = (jhofd.replicate(problem, n=128, replications=r).table for r in (12, 3))
    np.testing.assert_allclose(many["S"][: len(few)], few["S"], atol=1e-4)


def test_a_replication_is_the_default_fit_of_its_sample():
    draws = jhofd.replicate(PROBLEM, n=300, replications=3).draws()
    X, y = sample(2)
    expected = jhofd.fit(pd.DataFrame(X, columns=PROBLEM.names), y).indices()["S"]
    np.testing.assert_allclose(draws.loc[2, expected.index], expected, atol=1e-3)


def test_the_summary_counts_unselected_terms_as_zero(study):
    draws, summary = study.draws(), study.summary()
    assert summary["truth"].iloc[0] == pytest.approx(max(PROBLEM.indices.values()))
    np.testing.assert_allclose(summary["bias"], draws.mean() - summary["truth"], atol=1e-12)
    np.testing.assert_allclose(summary["spread"], draws.std(), atol=1e-9)
    np.testing.assert_allclose(summary["rmse"], ((draws - summary["truth"]) ** 2).mean() ** 0.5)
    np.testing.assert_allclose(summary["selected"], (draws != 0).mean())
    assert summary["bias"].abs().max() < 0.02


def test_a_sweep_over_shrinkage_compiles_nothing_more(study, caplog):
    with jax.log_compiles():
        sweep = jhofd.replicate(PROBLEM, shrinkage=[0.1, 0.7], **PUBLISHED)
    assert not [record for record in caplog.records if "Compiling" in record.getMessage()]
    pd.testing.assert_frame_equal(sweep.summary().loc[0.7], study.summary())
    assert sweep.summary().loc[0.1, "mean"].sum() < study.summary()["mean"].sum()


def test_stacked_arrays_and_failures(study):
    X, y = (np.array(part, float) for part in jax.vmap(sample)(np.arange(40)))
    y[3], X[5, 0, 0] = 1.0, np.nan
    with pytest.warns(UserWarning, match="2 of 40 fits failed"):
        stacked = jhofd.replicate((X + 1e6, y), method="published", steps=30)
    assert stacked.failed == 2
    np.testing.assert_allclose(
        stacked.draws()["x0"], study.draws()[PROBLEM.names[0]].drop([3, 5]), atol=2e-3
    )


def test_an_interrupted_study_resumes_to_the_same_result(study, tmp_path, monkeypatch):
    write, written = _replicate.Checkpoint.write, []

    def dying(self, chunk):
        write(self, chunk)
        written.extend(chunk.fits)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_replicate, "SECONDS_BETWEEN_SAVES", -1)
        patch.setattr(_replicate, "chunk_sizes", lambda *_, **__: (16, 16))
        patch.setattr(_replicate.Checkpoint, "write", dying)
        with pytest.raises(KeyboardInterrupt):
            jhofd.replicate(PROBLEM, checkpoint=tmp_path, **PUBLISHED)
    assert written == list(range(16))
    resumed = jhofd.replicate(PROBLEM, checkpoint=tmp_path, **PUBLISHED)
    pd.testing.assert_frame_equal(resumed.table, study.table, atol=1e-5)
    monkeypatch.setattr(_replicate, "run_trials", None)
    again = jhofd.replicate(PROBLEM, checkpoint=tmp_path, **PUBLISHED)
    pd.testing.assert_frame_equal(again.table, resumed.table)
    with pytest.raises(ValueError, match=r"other settings \(seed\)"):
        jhofd.replicate(PROBLEM, checkpoint=tmp_path, seed=1, **PUBLISHED)
    with pytest.raises(ValueError, match=r"other settings \(problem\)"):
        jhofd.replicate(jhofd.problems.li_rabitz(noise=0.21), checkpoint=tmp_path, **PUBLISHED)


def test_a_resumed_study_starts_from_the_same_capacity(tmp_path, monkeypatch):
    starts = []

    def growing(attempt, capacity):
        starts.append(capacity.atoms)
        return attempt(capacity)[0], capacity._replace(atoms=capacity.atoms + 1)

    monkeypatch.setattr(_replicate, "with_room", growing)
    monkeypatch.setattr(_replicate, "SECONDS_BETWEEN_SAVES", -1)
    monkeypatch.setattr(_replicate, "chunk_sizes", lambda *_, **__: (16, 16))
    jhofd.replicate(PROBLEM, checkpoint=tmp_path, **PUBLISHED)
    max(tmp_path.glob("fits-*")).unlink()
    jhofd.replicate(PROBLEM, checkpoint=tmp_path, **PUBLISHED)
    assert starts == [0, 1, 1, 0, 1]


def test_truth_may_be_given_by_label(study):
    again = jhofd.replicate(PROBLEM, truth=study.truth, **PUBLISHED)
    pd.testing.assert_series_equal(again.truth, study.truth)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": None}, "n must be"),
        ({"replications": 0}, "replications"),
        ({"method": "default"}, "steps belongs to the published"),
        ({"shrinkage": [0.5, 2]}, "shrinkage"),
        ({"stop": "never"}, "stop"),
        ({"truth": {"absent": 0.3}}, "truth has the term 'absent'"),
        ({"problem": jhofd.problems.ishigami}, r"problems.ishigami\(\)"),
        ({"problem": (np.ones((2, 20)), np.ones((2, 20)))}, "shapes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jhofd.replicate(**({"problem": PROBLEM} | PUBLISHED | options))
