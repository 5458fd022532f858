"""Every test talks to loopback only, and shares one Ray per test process."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

# Ray asks cloud metadata addresses where it runs, even with usage statistics off, unless this file
# is in the home folder. All of this must be in place before Ray is imported.
_HOME = Path(tempfile.mkdtemp(prefix="vdn-qmix-"))
atexit.register(shutil.rmtree, _HOME, ignore_errors=True)
(_HOME / "ray_bootstrap_config.yaml").write_text("{}")
_TEST_FOLDERS = [str(Path(__file__).parent / name) for name in (".", "cli", "envs", "rllib")]
os.environ.update(
    HOME=str(_HOME),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_ADDRESS="local",
    RAY_worker_niceness="0",
    PYTHONPATH=os.pathsep.join(filter(None, [*_TEST_FOLDERS, os.getenv("PYTHONPATH")])),
    # torch.distributed looks up the name of its loopback address: ask no name server.
    RES_OPTIONS="attempts:0",
    OMP_NUM_THREADS="1",
    SDL_VIDEODRIVER="dummy",
    RLLIB_TEST_NO_JAX_IMPORT="1",
    JAX_PLATFORMS="cpu",
    JAX_DISABLE_MOST_OPTIMIZATIONS="1",  # Compiling takes longer than any test runs.
)

import pytest  # noqa: E402
import ray  # noqa: E402
import sitecustomize  # noqa: E402, F401
from hypothesis import configuration, settings  # noqa: E402

# Property tests draw the same examples in every run.
configuration.set_hypothesis_home_dir(_HOME / "hypothesis")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _ray_session():
    yield
    ray.shutdown()


@pytest.fixture
def with_ray(_ray_session):
    if not ray.is_initialized():
        ray.init(num_cpus=4, include_dashboard=False, object_store_memory=2**28)


@pytest.fixture
def build(with_ray):
    """Builds an algorithm from a config, and stops it after the test."""
    built = []

    def build(config):
        built.append(config.build_algo())
        return built[-1]

    yield build
    for algorithm in built:
        algorithm.stop()
