"""A web application with staged hangs, for gunicorn's threaded and gevent workers and for aiohttp's."""
from __future__ import annotations

import asyncio
import threading
import time
from typing import Any, Callable

from aiohttp import web

stock, prices = threading.RLock(), threading.RLock()
both_inside = threading.Barrier(2)
never = threading.Event()


def reserve() -> None:
    with stock:
        both_inside.wait()
        with prices:
            pass


def reprice() -> None:
    with prices:
        both_inside.wait()
        with stock:
            pass


def await_payment() -> None:
    sorted([1], key=lambda _: never.wait())


def wsgi(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
    {"/reserve": reserve, "/reprice": reprice, "/pay": await_payment}[environ["PATH_INFO"]]()
    return []


async def aio() -> web.Application:
    ledger = asyncio.Lock()

    async def post(request: web.Request) -> None:
        async with ledger:
            await asyncio.sleep(3600)

    async def report(request: web.Request) -> None:
        time.sleep(3600)

    app = web.Application()
    app.add_routes([web.get("/post", post), web.get("/report", report)])
    return app
