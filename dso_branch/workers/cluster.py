"""Workers that are actors on a Ray cluster. A job carries its instance, so no disk is shared."""

import atexit
import logging
import math
import os
import re
import shutil
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

from dso_branch.errors import UserError, require_extra
from dso_branch.workers.pool import ONE_THREAD

_START_SECONDS = 120


class _Runner:
    def __init__(self) -> None:
        logging.getLogger("dso_branch").disabled = True  # notices about a file were given when the driver checked it

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def versions(self) -> dict[str, str]:
        return _versions()


def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("dso-branch", "pyscipopt")}


class RayWorker:
    """One actor, which holds one CPU of one node, and a share of a GPU: Ray hides those that are not reserved."""

    def __init__(self, ray: Any, node: dict[str, Any], gpu: float) -> None:
        self._ray, self._node, self._gpu = ray, node["NodeID"], gpu
        self.machine = f"{node['NodeManagerHostname']}/{self._node[:8]}"
        self._start()

    def _start(self) -> None:
        place = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(self._node, soft=False)
        options = {"num_cpus": 1, "scheduling_strategy": place, "runtime_env": {"env_vars": ONE_THREAD}}
        self._actor = self._ray.remote(**options, num_gpus=self._gpu)(_Runner).remote()

    def check(self) -> None:
        """Results from another SCIP would be stored under this one's version."""
        try:
            found = self._ray.get(self._actor.versions.remote(), timeout=_START_SECONDS)
        except self._ray.exceptions.GetTimeoutError:
            raise UserError(f"No CPU came free on the Ray node {self.machine}. Lower --jobs, or wait.") from None
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise UserError(f"A worker cannot start on {self.machine}: {cause}. Install dso-branch there.") from None
        if found != _versions():
            raise UserError(f"The Ray node {self.machine} has {found}, and this one {_versions()}. Install the same.")

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        result: Future[Any] = Future()

        def unwrap(remote: Future[Any]) -> None:
            if error := remote.exception():
                cause = getattr(error, "cause", None)
                result.set_exception(cause if isinstance(cause, UserError) else error)
            else:
                result.set_result(remote.result())

        self._actor.run.remote(function, *arguments).future().add_done_callback(unwrap)
        return result

    def died_of(self, error: BaseException) -> bool:
        errors = self._ray.exceptions
        return isinstance(error, errors.RayError) and not isinstance(error, errors.RayTaskError)

    def restart(self) -> bool:
        self.close()
        self._start()
        try:
            self.check()
        except UserError:
            self.close()
            return False
        return True

    def close(self) -> None:
        self._ray.kill(self._actor)


@cache
def _private_home() -> str:
    """A home folder for Ray's processes, with an empty cluster configuration.

    Without one, Ray's head asks the cloud providers' metadata addresses where it runs, even with usage reporting off.
    The folder lasts as long as this process: Ray writes its access token there only once, and every later cluster
    must find it.
    """
    home = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return home


@contextmanager
def private_cluster() -> Iterator[None]:
    """The environment in which a cluster that is started here stays on this machine. Import Ray inside it."""
    changes = dict.fromkeys(("HOME", "USERPROFILE"), _private_home())  # Windows goes by the second
    changes |= {"PYTHONUSERBASE": site.getuserbase(), "RAY_USAGE_STATS_ENABLED": "0"}
    changes["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    changes["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on every system, this makes Ray use 127.0.0.1
    with mock.patch.dict(os.environ, changes):
        yield


@contextmanager
def cluster_workers(address: str, jobs: int | None, gpu: bool = False) -> Iterator[list[RayWorker]]:
    """A worker for each CPU of the cluster, or `jobs` of them spread over its nodes."""
    require_extra("ray", "--ray")
    with ExitStack() as stack:
        if address == "local":
            stack.enter_context(private_cluster())
        import ray
        import ray.util.scheduling_strategies

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _connect(ray, address, jobs)
        nodes = [node for node in ray.nodes() if node["Alive"] and (not gpu or node["Resources"].get("GPU"))]
        if gpu and not nodes:
            raise UserError(f"The Ray cluster at {address} has no GPU. Start a node that has one, or use device=cpu.")
        cpus = sorted((cpu, i) for i, node in enumerate(nodes) for cpu in range(int(node["Resources"].get("CPU", 0))))
        if not cpus:
            raise UserError(f"The Ray cluster at {address} has no CPUs. Start a node with --num-cpus.")
        places = [i for _, i in cpus[:jobs]]
        shares = {i: gpu and 1 / math.ceil(places.count(i) / nodes[i]["Resources"]["GPU"]) for i in places}
        workers = [RayWorker(ray, nodes[i], math.floor(1000 * shares[i]) / 1000) for i in places]
        for worker in workers:
            worker.check()
        yield workers


def _connect(ray: Any, address: str, jobs: int | None) -> None:
    local: dict[str, Any] = {"include_dashboard": False, "num_cpus": jobs, "_node_ip_address": "127.0.0.1"}
    terminate = signal.getsignal(signal.SIGTERM)
    try:
        if remote := re.fullmatch(r"(?:ray://)?([\w.-]+):(\d+)", address):
            socket.create_connection((remote[1], int(remote[2])), timeout=10).close()  # Ray would try for minutes
        ray.init(address, logging_level="ERROR", log_to_driver=False, **(local if address == "local" else {}))
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        if address == "local":
            raise UserError(f"Ray did not start: {cause}. Leave out --ray to use local processes.") from None
        raise UserError(f"Cannot reach Ray at {address}: {cause}. Give --ray the head's HOST:PORT.") from None
    if callable(terminate) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, terminate)  # Ray's own handler would end the process before a run has paused
