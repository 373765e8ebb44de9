import shutil
import sys
import sysconfig
import venv

import pytest
from support import ROOT, people

pytestmark = pytest.mark.deployment


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_trains_on_spark(run, cli, route):
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", cli.folder, ROOT)
        source = next(cli.folder.glob("*.whl"))
    venv.create(environment := cli.folder / "venv", symlinks=True)
    run(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-deps", source)
    # The dependencies are borrowed; a .pth file does not bring the checkout's editable install along.
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--input", cli.file(people()), "--output", cli.model, "--distribute", "always"]
    log = run(environment / "bin/lr-spark", "train", *options, PYSPARK_PYTHON=environment / "bin/python").stderr
    assert cli.metrics["converged"] and "WARN" not in log.upper() and "Traceback" not in log


def test_the_demo_runs(run):
    assert "probability" in run(ROOT / "scripts/demo").stdout
    assert (ROOT / ".local/demo/model/report.html").exists()
    shutil.rmtree(ROOT / ".local/demo")
