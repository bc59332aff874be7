"""`make colab` runs this in a copy of each runtime's packages. The notebook installs the rest."""

import importlib
import importlib.metadata
import subprocess
import sys
import tempfile
from pathlib import Path

from experiments.colab_runtime import ROOT, TINY, printed, run_notebook


def _versions() -> dict[str, str]:
    importlib.invalidate_caches()
    return {found.name: found.version for found in importlib.metadata.distributions()}


def _require(holds: object, what: str) -> None:
    print("ok" if holds else "FAILED", what, sep="\t", flush=True)
    if not holds:
        sys.exit(1)


def main(folder: Path) -> None:
    before, drive, photo = _versions(), folder / "drive", ROOT / "docs" / "number.png"
    settings = {"SOURCE": str(ROOT), "FOLDER": str(drive), "PHOTO": str(photo), "CHANGES": TINY}
    cells = run_notebook(folder / "first", **settings)
    _require("image/png" in cells[-1].outputs[-1].data, "installs, trains and draws in one kernel")
    after = _versions()
    replaced = {name: after[name] for name in before if after[name] != before[name]}
    _require(replaced.keys() <= {"tensorflow-metadata"}, f"replaces nothing but {replaced}")
    _require(not subprocess.call([sys.executable, "-m", "pip", "check"]), "no broken requirement")
    accelerator = {
        n: v for n, v in after.items() if n.startswith(("jax-", "jax_", "jaxlib", "libtpu"))
    }
    matched = set(accelerator.values()) == {before["jax"]} == {after["jax"]}
    _require(matched, f"JAX is still {before['jax']}, with {accelerator}")

    from experiments.checks import kills, stand_ins

    stand_ins.write_svhn(folder, share=5e-4)
    settings |= {"FULL": "svhn_att2", "DATA": str(folder)}
    run_notebook(folder / "second", **settings)
    _require(not list(drive.glob("data/**/*.png")), "unpacks nothing on Drive")
    settings["CHANGES"] = TINY | {"train.steps": 4}
    log = printed(run_notebook(folder / "third", **settings))
    resumed = log.count("Resuming from step 2") == 2 and "Preparing" not in log
    _require(resumed, "a new runtime resumes both runs, and prepares nothing")

    # CHANGES must also suit the notebook's demo, which is a reader.
    flags = [*kills.FLAGS, "--config.train.steps=8", "--config.stages.stage4.share=100"]
    places = {name: str(folder) for name in ("LOGS", "TFDS_DATA_DIR", "XDG_CACHE_HOME")}
    [job] = kills.start([["train", *flags, f"--workdir={folder / 'captioner'}"]], places)
    _require(not job.wait(), "a captioner trains through all four stages")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
