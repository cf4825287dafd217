"""Threads, Ctrl-C, devices and clusters."""

import _thread
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import cnn, run_python, save_images, stripes

from skcloud import AveragingEnsembleClassifier, PretrainedCNNFeatures
from skcloud.datasets import load_image_folder

X, y = stripes()


@pytest.mark.backend
def test_threads_get_what_they_would_alone():
    def fit(seed):
        return cnn(random_state=seed).fit(X, y)

    alone = [fit(seed) for seed in range(3)]
    expected = [model.predict_proba(X) for model in alone]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(
            [m.predict_proba(X) for m in pool.map(fit, range(3))], expected
        )
        found = list(pool.map(lambda model: model.predict_proba(X), alone * 10))
    np.testing.assert_array_equal(found, expected * 10)


@pytest.mark.backend
def test_ctrl_c_leaves_an_unfitted_estimator_and_spoils_no_later_fit():
    expected = cnn().fit(X, y).predict_proba(X)
    endless = cnn(epochs=200_000)
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless.fit(X, y)
    with pytest.raises(NotFittedError):
        endless.predict(X)
    np.testing.assert_array_equal(cnn().fit(X, y).predict_proba(X), expected)


def test_a_damaged_file_stops_a_fit_and_a_deleted_one_a_prediction(tmp_path):
    paths = save_images(tmp_path, X, y)
    model = cnn().fit(paths, y)
    paths[41].write_bytes(paths[41].read_bytes()[:300])
    with pytest.raises(OSError, match=r"041\.png"):
        cnn(epochs=200_000).fit(paths, y)
    paths[3].unlink()
    with pytest.raises(FileNotFoundError, match=r"003\.png"):
        model.predict(paths[:10])


@pytest.mark.slow
def test_tensorflow_places_work_on_the_chosen_device():
    """A second logical CPU stands in for the GPU, as the device that is taken unasked."""
    code = """
        import tensorflow as tf
        cpu = tf.config.list_physical_devices("CPU")[0]
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, two)
        import numpy, support
        from skcloud._keras import backend, trainer
        backend.has_gpu = lambda: True
        X, y = support.stripes()
        for device in ("auto", "cpu"):
            with tf.device("CPU:1"):
                model = support.cnn(device=device, augmentation="dihedral").fit(X, y == "flat")
                used = trainer._idle[-1][1]
                variables = used.model.variables + used.optimizer.variables
                places = {variable.value.device[-5:] for variable in variables}
                print(model.device_, *places, model.score(X, y == "flat"))
    """
    printed = run_python(code, KERAS_BACKEND="tensorflow").stdout
    assert printed.splitlines() == ["gpu CPU:1 1.0", "cpu CPU:0 1.0"]


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_results_though_a_worker_is_killed(
    optional, folder, tmp_path
):
    distributed = optional("distributed")
    paths, labels = load_image_folder(folder, return_X_y=True)

    def run(n_jobs, cache):
        features = PretrainedCNNFeatures("resnet18", image_size=32, cache=tmp_path / cache)
        pipeline = make_pipeline(features, StandardScaler(), LogisticRegression(tol=1e-8))
        grid = {"logisticregression__C": [0.001, 0.01]}
        search = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss", n_jobs=n_jobs)
        ensemble = AveragingEnsembleClassifier(cnn(), 4, n_jobs=n_jobs, random_state=0)
        proba = ensemble.fit(paths, labels).predict_proba(paths)
        return proba, search.fit(paths, labels).cv_results_["mean_test_score"]

    def kill_a_busy_worker():
        while not any(client.processing().values()):
            time.sleep(0.05)
        busy = next(address for address, tasks in client.processing().items() if tasks)
        os.kill(processes[busy], signal.SIGKILL)
        return processes[busy]

    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        processes = client.run(os.getpid)
        killed = ThreadPoolExecutor(1).submit(kill_a_busy_worker)
        with joblib.parallel_config(backend="dask"):
            proba, scores = run(-1, "remote")
        assert killed.result(timeout=1) not in client.run(os.getpid).values()
    local_proba, local_scores = run(1, "local")
    np.testing.assert_array_equal(proba, local_proba)
    np.testing.assert_allclose(scores, local_scores, rtol=1e-3)
