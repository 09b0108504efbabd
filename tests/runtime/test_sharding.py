"""Several devices, and two processes over loopback, give the single device's result."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import sharded_jobs


@pytest.fixture(scope="module")
def alone():
    return sharded_jobs.run()


def loopback_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.parametrize(("processes", "devices"), [(1, 3), (2, 1)])
def test_matches_one_device(alone, processes, devices, tmp_path):
    address, workers = loopback_address(), []
    for rank in range(processes):
        cluster = [address, str(rank)] * (processes > 1)
        command = [
            sys.executable,
            sharded_jobs.__file__,
            tmp_path / str(rank),
            str(devices),
            *cluster,
        ]
        workers.append(subprocess.Popen(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}))
    try:
        assert [worker.wait(300) for worker in workers] == [0] * processes
    finally:
        for worker in workers:
            worker.kill()
    for rank in range(processes):
        with np.load(tmp_path / f"{rank}.npz") as shared:
            assert shared["devices"] == processes * devices
            assert shared["labels"].tolist() == alone["labels"].tolist()
            for name in ("indices", "draws", "predictions", "study"):
                np.testing.assert_allclose(shared[name], alone[name], atol=2e-3, err_msg=name)
