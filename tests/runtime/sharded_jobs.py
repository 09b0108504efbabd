"""Jobs that share out their work. As a script: OUT DEVICES [ADDRESS RANK]."""

import sys

import jax
import numpy as np

import jhofd


def run():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((128, 144))
    y = X[:, 0] + 2 * X[:, 70] * X[:, 140] + 0.3 * rng.standard_normal(128)
    model = jhofd.fit(X, y, bootstrap=21)
    study = jhofd.replicate(
        jhofd.problems.li_rabitz(), n=100, replications=7, method="published", steps=10
    )
    return {
        "labels": np.array(model.labels),
        "indices": model.indices().to_numpy(),
        "draws": model.draws()[model.labels].to_numpy(),
        "predictions": model.predict(X),
        "study": study.table["S"].to_numpy(),
    }


if __name__ == "__main__":
    out, devices, *cluster = sys.argv[1:]
    jax.config.update("jax_num_cpu_devices", int(devices))
    if cluster:
        address, rank = cluster
        jax.distributed.initialize(
            address,
            2,
            int(rank),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    # A mesh of the user's own changes nothing.
    with jax.set_mesh(jax.make_mesh((1,), ("mine",), devices=jax.local_devices()[-1:])):
        np.savez(out, devices=jax.device_count(), **run())
