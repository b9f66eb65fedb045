"""Maps three top-level folders into the one package `ascendsim`; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = {"ascendsim": "sim", "ascendsim.models": "models", "ascendsim.configs": "configs"}

setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(f"{package}.{sub}" for package, folder in FOLDERS.items() for sub in find_packages(folder)),
    ],
)
