import json
import os
import subprocess
import sys
import time

import psutil

KEY = "only-the-workers-know-this"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


def is_caught_mid_trial(worker):
    """If so it stays frozen, so that the trial cannot end before the kill."""
    process = psutil.Process(worker.pid)
    process.suspend()
    if not (caught := process.children()):
        process.resume()
    return caught


def is_connected(worker, port):
    return any(it.raddr and it.raddr.port == port for it in psutil.Process(worker.pid).net_connections())


class Dask:
    """A real scheduler and worker processes on loopback, in a folder and a home of their own."""

    def __init__(self, folder):
        self.folder, self.processes, self.workers = folder, [], []
        (folder / "home").mkdir()
        file = folder / "scheduler.json"
        flags = ["--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
        self.scheduler, log = self._start("dask_scheduler", flags, {})
        wait_for(
            lambda: "Scheduler at" in log.read_text() and file.exists() and file.read_text().endswith("}")
        )
        self.address = json.loads(file.read_text())["address"]

    def start_workers(self, number, **variables):
        flags = [self.address, "--no-nanny", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0"]
        started = [self._start("dask_worker", flags, {"MODEL_KEY": KEY, **variables}) for _ in range(number)]
        wait_for(lambda: all("Registered to" in log.read_text() for _, log in started))
        self.workers += [process for process, _ in started]
        return self.workers[-number:]

    def kill(self, worker):
        removed = self.logs().count("Remove worker")
        worker.kill()
        worker.wait()
        self.workers.remove(worker)
        wait_for(lambda: self.logs().count("Remove worker") > removed)

    def keep(self, number):
        for worker in self.workers[number:]:
            self.kill(worker)
        if len(self.workers) < number:
            self.start_workers(number - len(self.workers))
        return self

    def logs(self):
        return "".join(path.read_text() for path in self.folder.glob("*.log"))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, module, flags, variables):
        log = self.folder / f"{len(self.processes)}.log"
        command = [sys.executable, "-m", f"distributed.cli.{module}", "--host", "127.0.0.1", "--no-dashboard"]
        places = {"HOME": str(self.folder / "home"), "TMPDIR": str(self.folder), "PATH": os.environ["PATH"]}
        with open(log, "wb") as out:
            process = subprocess.Popen(
                [*command, *flags], cwd=self.folder, env=places | variables, stdout=out, stderr=out
            )
        self.processes.append(process)
        return process, log
