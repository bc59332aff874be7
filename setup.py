"""The package layout. pyproject.toml has the rest."""

from setuptools import find_packages, setup

# The configs are installed inside the package, which claims no generic top-level name.
setup(
    packages=[
        *find_packages(include=["cond_attention*"]),
        "cond_attention.configs",
        "cond_attention.configs.tables",
    ],
    package_dir={"cond_attention.configs": "configs"},
    package_data={
        "cond_attention": [
            *("py.typed", "bundled/*/*", "captioning/*.txt", "captioning/metrics/*.txt"),
            *("labelling/page/*", "report/page.html", "shipping/*.html", "shipping/*.js"),
        ]
    },
)
