"""The whole course in one kernel at a time, and then for ten students at once."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from importlib.resources import files

import nbformat
import psutil
from nbclient import NotebookClient
from timing import print_heading, print_row

NOTEBOOKS = sorted(files("hal_explore.notebooks").glob("*.ipynb"))


def student():
    """The seconds that each notebook takes, with its kernel's start."""
    times = []
    for path in NOTEBOOKS:
        start = time.perf_counter()
        NotebookClient(nbformat.read(path, 4), extra_arguments=["--log-level=ERROR"]).execute()
        times.append(time.perf_counter() - start)
    return times


def resident_megabytes():
    sizes = [0]
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            sizes.append(child.memory_info().rss / 1e6)
    return sizes


print_heading("Students", "Course, s", "Slowest notebook, s", "Largest kernel, MB", "All, MB")
for count in 1, 10:
    with ThreadPoolExecutor(count) as pool:
        running, samples = [pool.submit(student) for _ in range(count)], []
        while wait(running, 0.1).not_done:
            samples.append(resident_megabytes())
    times = [future.result() for future in running]
    memory = (f"{max(map(measure, samples)):,.0f}" for measure in (max, sum))
    print_row(str(count), max(map(sum, times)), max(map(max, times)), *memory)
