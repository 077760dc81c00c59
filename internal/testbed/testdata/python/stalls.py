"""Spins 20 calls deep, and adds up the moments in which it does not run. SIGUSR1 prints and clears the sum, in microseconds."""
import signal
import time

stalled = 0


def report(*_: object) -> None:
    global stalled
    print("stalled", stalled // 1000, flush=True)
    stalled = 0


def spin(depth: int) -> None:
    global stalled
    if depth > 0:
        spin(depth - 1)
    last = time.monotonic_ns()
    while True:
        now = time.monotonic_ns()
        if now - last > 2000:
            stalled += now - last
        last = now


signal.signal(signal.SIGUSR1, report)
signal.alarm(600)
print("ready", flush=True)
spin(20)
