import statistics
import time


def milliseconds(work, seconds=0.3, at_least=5):
    """The median time of a call."""
    times, stop = [], time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < stop:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def in_turn(first, second, seconds, rounds=5):
    """The median time of each. They take turns, with a pause for the other's threads to go idle."""
    times = [], []
    for _ in range(rounds):
        for work, own in zip((first, second), times, strict=True):
            time.sleep(0.02)
            own.append(milliseconds(work, seconds, 3 if seconds else 1))
    return tuple(map(statistics.median, times))


def print_row(*cells):
    words = (
        f"{cell:,.{4 if cell < 0.1 else 3 if cell < 1 else 2 if cell < 10 else 1}f}"
        if isinstance(cell, float)
        else cell
        for cell in cells
    )
    print("|", " | ".join(words), "|", flush=True)


def print_heading(*titles):
    print_row(*titles)
    print_row("---", *["--:"] * (len(titles) - 1))
