"""`hal-explore devices`: lists the devices, and can fetch a Vulkan driver."""

from argparse import ArgumentParser, Namespace

from hal_explore.api.device import devices
from hal_explore.backends.registry import backends_of_kind
from hal_explore.backends.vulkan.driver import install
from hal_explore.errors import Error


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--install", action="store_true", help="first fetch lavapipe, a Vulkan driver for the CPU"
    )


def run(options: Namespace) -> None:
    if options.install:
        print(f"Fetching lavapipe into {install.driver_folder()}", flush=True)
        install.install_driver()
    print(*map(repr, devices()), sep="\n")
    try:
        backends_of_kind("vulkan")
    except Error as why_none:
        if options.install:
            raise
        print(why_none)
