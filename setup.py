"""pyproject.toml describes the package. This only gets its data files into editable installs."""

from setuptools import Distribution, setup


class DistributionWithData(Distribution):
    # An editable build asks for `has_data`, which setuptools lacks, and so skips the JupyterLab extension.
    has_data = Distribution.has_data_files


setup(distclass=DistributionWithData)
