"""Stages the situation that its argument names, prints "ready", and exits when its input closes."""
from __future__ import annotations

import _imp
import asyncio
import concurrent.futures
import ctypes
import importlib
import logging
import os
import queue
import signal
import sys
import threading
import time
from typing import Any, AsyncIterator, Callable, Generator

ledger = threading.RLock()
barrier = threading.Barrier(2)


def start(name: str, job: Callable[..., Any], *args: Any) -> threading.Thread:
    thread = threading.Thread(name=name, target=job, args=args, daemon=True)
    thread.start()
    return thread


def holding_ledger(then: Callable[[], Any]) -> None:
    with ledger:
        barrier.wait()
        then()


def want_ledger() -> None:
    barrier.wait()
    with ledger:
        pass


def case_logging() -> None:
    class Account:
        def __str__(self) -> str:
            want_ledger()
            return ""

    logging.basicConfig()
    start("a", holding_ledger, lambda: logging.error("plain"))
    start("b", logging.error, "%s", Account())


def case_import() -> None:
    with open("plugin.py", "w") as file:
        file.write("import __main__\n__main__.want_ledger()\n")
    sys.path.insert(0, os.getcwd())
    start("a", holding_ledger, lambda: importlib.import_module("plugin"))
    start("b", importlib.import_module, "plugin")


def case_import_lock() -> None:
    start("a", holding_ledger, lambda: importlib.import_module("colorsys"))
    start("b", lambda: (_imp.acquire_lock(), want_ledger()))


def case_timed() -> None:
    """A cycle that a timeout will end."""
    other = threading.RLock()
    start("a", holding_ledger, lambda: other.acquire(timeout=3000))
    start("b", lambda: (other.acquire(), want_ledger()))


def case_queue() -> None:
    slots = threading.Semaphore(0)
    start("owner", holding_ledger, lambda: time.sleep(3600))
    barrier.wait()
    for i in range(4):
        start(f"waiter-{i}", lambda: ledger.acquire())
        start(f"starved-{i}", slots.acquire)


def case_gil() -> None:
    def hog() -> None:
        time.sleep(0.2)
        os.write(1, b"ready\n")
        ctypes.PyDLL(None).sleep(3600)

    def poll() -> None:
        while True:
            time.sleep(0.001)

    for i in range(2):
        start(f"poll-{i}", poll)
    start("hog", hog).join()


def case_idle() -> None:
    """All the usual ways to wait for work."""
    pool = concurrent.futures.ThreadPoolExecutor(4)
    everyone = threading.Barrier(4)
    concurrent.futures.wait([pool.submit(everyone.wait) for _ in range(4)])
    jobs: queue.Queue[int] = queue.Queue()
    stop, wake, changed = threading.Event(), threading.Lock(), threading.Condition()
    wake.acquire()

    def watch() -> None:
        with changed:
            changed.wait()

    async def serve() -> None:
        work: asyncio.Queue[int] = asyncio.Queue()
        await asyncio.gather(asyncio.sleep(3600), asyncio.Event().wait(), *(work.get() for _ in range(5)))

    for i in range(5):
        start(f"consumer-{i}", jobs.get)
        start(f"stopper-{i}", stop.wait)
        start(f"watcher-{i}", watch)
    start("parked", lambda: wake.acquire())
    start("joiner", start("loop", asyncio.run, serve()).join)
    globals()["pool"] = pool


def case_awaits() -> None:
    class Forever:
        def __await__(self) -> Generator[Any, None, None]:
            future = asyncio.get_running_loop().create_future()
            future._asyncio_future_blocking = True
            for _ in (n for n in range(1)):  # no part of the chain
                yield future

    async def rows() -> AsyncIterator[int]:
        await Forever()
        yield 1

    async def read() -> None:
        async for _ in rows():
            pass

    async def follow(name: str) -> None:
        await tasks[name]

    async def block() -> None:
        for _ in range(5):
            await asyncio.sleep(0)
        time.sleep(3600)

    async def group() -> None:
        async with asyncio.TaskGroup() as members:
            members.create_task(read(), name="member")

    async def stage() -> None:
        jobs = {"reader": read(), "parent": follow("reader"), "hen": follow("egg"), "egg": follow("hen"), "blocker": block()}
        tasks.update({name: asyncio.create_task(job, name=name) for name, job in jobs.items()})
        tasks["waiter"] = asyncio.create_task(asyncio.wait([tasks["reader"]]), name="waiter")
        tasks["pure"] = asyncio.tasks._PyTask(read(), name="pure")
        if hasattr(asyncio, "TaskGroup"):
            tasks["group"] = asyncio.create_task(group(), name="group")
        await Forever()

    tasks: dict[str, Any] = {}
    start("loop", asyncio.run, stage())


def case_text() -> None:
    """Names in each width of string, and lines far apart."""
    source = "def café(): 中()\n" + "\n" * 700 + "def 中():\n" + "    x = 1\n" * 300 + "\n" * 300 + "    time.sleep(3600)\n"
    exec(compile(source, "🐍.py", "exec"), globals())
    start("wätcher 🐍", globals()["café"])


def case_subinterpreter() -> None:
    source = "import time\ndef inside(): time.sleep(3600)\ninside()"
    interpreters = importlib.import_module("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    other = interpreters.create()

    def outside() -> None:
        interpreters.run_string(other, source)

    start("guest", outside)


def case_fork() -> None:
    """The child has the stack of the thread that forked, and a lock whose owner it lacks."""
    start("owner", holding_ledger, lambda: time.sleep(3600))
    barrier.wait()
    if os.fork() == 0:
        signal.alarm(600)
        os.write(1, b"child %d\n" % os.getpid())
        ledger.acquire()


def case_rare() -> None:
    """Calls from instructions so rare that the compiler has moved them out of the evaluator."""

    class Slow:
        def __imatmul__(self, other: Slow) -> Slow:
            return ~sorted([self], key=lambda x: x @ x)[0]

        def __matmul__(self, other: Slow) -> None:
            time.sleep(3600)

    def multiply(x: Slow) -> None:
        x @= x

    start("rare", multiply, Slow())


def case_vars() -> None:
    class Order:
        pass

    def handle(order: Order, count: int, *rest: float, password: str, **options: Any) -> None:
        big, negative, nothing, yes = 2**100, -(2**31), None, True
        text, data, long_text = "naïve 🐍", b"\x00ab", "x" * 5000
        pair, unique, numbers = ("a", 1), {7}, list(range(100))
        headers = [(b"authorization", b"hunter2")]
        loop: list[Any] = []
        loop.append(loop)
        inner = lambda: (count, text)
        time.sleep(3600)
        unbound = 1

    async def fetch(url: str) -> None:
        await asyncio.sleep(3600)

    start("handler", lambda: handle(Order(), 3, 1.5, 2.0, password="hunter2", retries=2, api_token="hunter2"))
    start("loop", asyncio.run, fetch("/cart"))


signal.alarm(600)
globals()["case_" + sys.argv[1]]()
os.write(1, b"ready\n")
sys.stdin.read()
os._exit(0)
