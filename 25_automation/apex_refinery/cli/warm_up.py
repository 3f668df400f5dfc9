"""A head start for the commands that run trials."""

import importlib
import threading


def start_loading_certificates() -> None:
    """Importing aiohttp reads the system's certificates twice, which another core can do meanwhile."""
    importlib.import_module("asyncio")  # Both threads need it, and its modules import each other.
    threading.Thread(target=importlib.import_module, args=("aiohttp",)).start()
