"""Checks that the notebook installs the package, trains and resumes in a Colab runtime.

`make colab` runs this in a virtual environment with each runtime's packages. The notebook installs
everything else.
"""

import importlib
import importlib.metadata
import subprocess
import sys
import tempfile
from pathlib import Path

from experiments.colab_runtime import ROOT, TINY, printed, run_notebook


def _installed_versions() -> dict[str, str]:
    importlib.invalidate_caches()
    return {package.name: package.version for package in importlib.metadata.distributions()}


def _require(condition: object, description: str) -> None:
    """Prints the result of one check, and exits if the check failed."""
    print("ok" if condition else "FAILED", description, sep="\t", flush=True)
    if not condition:
        sys.exit(1)


def main(folder: Path) -> None:
    """Runs the checks in an empty folder, with a subfolder that stands in for Google Drive."""
    before = _installed_versions()
    drive = folder / "drive"
    photo = ROOT / "docs" / "number.png"
    settings = {"SOURCE": str(ROOT), "FOLDER": str(drive), "PHOTO": str(photo), "CHANGES": TINY}
    cells = run_notebook(folder / "first", **settings)
    _require("image/png" in cells[-1].outputs[-1].data, "installs, trains and draws in one kernel")
    after = _installed_versions()
    replaced = {name: after[name] for name in before if after[name] != before[name]}
    _require(replaced.keys() <= {"tensorflow-metadata"}, f"replaces nothing but {replaced}")
    _require(not subprocess.call([sys.executable, "-m", "pip", "check"]), "no broken requirement")
    accelerator = {
        name: version
        for name, version in after.items()
        if name.startswith(("jax-", "jax_", "jaxlib", "libtpu"))
    }
    versions_match = set(accelerator.values()) == {before["jax"]} == {after["jax"]}
    _require(versions_match, f"JAX is still {before['jax']}, with {accelerator}")

    # These modules need the packages that the notebook has just installed.
    from experiments.checks import kills, stand_ins

    stand_ins.write_svhn(folder, share=5e-4)
    settings |= {"FULL": "svhn_att2", "DATA": str(folder)}
    run_notebook(folder / "second", **settings)
    _require(not list(drive.glob("data/**/*.png")), "unpacks nothing on Drive")
    settings["CHANGES"] = TINY | {"train.steps": 4}
    log = printed(run_notebook(folder / "third", **settings))
    resumed = log.count("Resuming from step 2") == 2 and "Preparing" not in log
    _require(resumed, "a new runtime resumes both runs, and prepares nothing")

    # The captioner trains outside the notebook, because CHANGES also applies to the notebook's
    # demo, which is a reader.
    flags = [*kills.FLAGS, "--config.train.steps=8", "--config.stages.stage4.share=100"]
    environment = {name: str(folder) for name in ("LOGS", "TFDS_DATA_DIR", "XDG_CACHE_HOME")}
    [job] = kills.start([["train", *flags, f"--workdir={folder / 'captioner'}"]], environment)
    _require(not job.wait(), "a captioner trains through all four stages")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
