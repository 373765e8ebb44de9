import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import services
from support import ROOT


@pytest.fixture(scope="package")
def run(tmp_path_factory):
    """Run a command away from the checkout, which must not be found by accident."""
    folder = tmp_path_factory.mktemp("elsewhere")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command, code=0, **variables):
        environment = os.environ | {"PATH": path} | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(
            list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    return run


@pytest.fixture(scope="package")
def master(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    try:
        yield run(ROOT / "scripts/cluster", "start", folder).stdout.strip()
    finally:
        run(ROOT / "scripts/cluster", "stop", folder)
    assert not list(folder.glob("*/scratch/**/lr_spark-*"))


@pytest.fixture(scope="package")
def home(run, tmp_path_factory):
    """The launchers and the zip, as a user would deploy them."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "jobs").symlink_to(ROOT / "jobs")
    run(ROOT / "scripts/package", "zip", folder / "dist")
    return folder


@pytest.fixture(scope="package")
def node_python(tmp_path_factory):
    """What a managed cluster has: numpy, scipy, pyarrow and pandas, and nothing of ours."""
    folder = tmp_path_factory.mktemp("node")
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.startswith(("numpy", "scipy", "pyarrow", "pandas", "dateutil", "six.py", "pytz", "tzdata")):
            (packages / path.name).symlink_to(path)
    return folder / "bin/python"


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with services.hdfs(tmp_path_factory.mktemp("hdfs")) as service:
        yield service


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with services.s3(tmp_path_factory.mktemp("s3")) as service:
        yield service


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    with services.gcs(tmp_path_factory.mktemp("gcs")) as service:
        yield service


@pytest.fixture(scope="session")
def azure(tmp_path_factory):
    with services.azure(tmp_path_factory.mktemp("azure")) as service:
        yield service
