"""Spends 70, 20 and 10% of its time in three functions, whose callees are theirs alone.

usage: busy.py ROUNDS [THREADS]

ROUNDS is how many calls make a tenth of a cycle. With 1, the stack changes every few dozen nanoseconds.
"""
from __future__ import annotations

import math
import signal
import sys
import threading
import zlib

DATA = bytes(64)

# The three families have the same code, and so the same cost.
FAMILY = """
def NAME_leaf(n):
    return math.floor(n) + zlib.crc32(DATA)

def NAME_key(n):
    return NAME_leaf(n)

def NAME_items(n):
    yield NAME_leaf(n)

def NAME(rounds):
    for n in range(rounds):
        NAME_leaf(n)
        max((n, n), key=NAME_key)
        for _ in NAME_items(n):
            pass
"""
scope = {"math": math, "zlib": zlib, "DATA": DATA}
for name in "seventy", "twenty", "ten":
    exec(compile(FAMILY.replace("NAME", name), name + ".py", "exec"), scope)


def work(rounds: int) -> None:
    seventy, twenty, ten = scope["seventy"], scope["twenty"], scope["ten"]
    while True:
        for job in seventy, seventy, twenty, seventy, seventy, ten, seventy, seventy, twenty, seventy:
            job(rounds)


signal.alarm(600)
for _ in range(int(sys.argv[2]) - 1 if len(sys.argv) > 2 else 0):
    threading.Thread(target=work, args=(int(sys.argv[1]),), daemon=True).start()
print("ready", flush=True)
work(int(sys.argv[1]))
