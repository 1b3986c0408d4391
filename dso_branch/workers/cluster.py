"""Workers that are actors on a Ray cluster. A job carries its instance, so no disk is shared."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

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
    """One actor, which holds one CPU of one node."""

    def __init__(self, ray: Any, node: dict[str, Any]) -> None:
        self._ray, self._node = ray, node["NodeID"]
        self.machine = f"{node['NodeManagerHostname']}/{self._node[:8]}"
        self._start()

    def _start(self) -> None:
        place = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(self._node, soft=False)
        options = {"num_cpus": 1, "scheduling_strategy": place, "runtime_env": {"env_vars": ONE_THREAD}}
        self._actor = self._ray.remote(**options)(_Runner).remote()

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


@contextmanager
def cluster_workers(address: str, jobs: int | None) -> Iterator[list[RayWorker]]:
    """A worker for each CPU of the cluster, or `jobs` of them spread over its nodes."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    require_extra("ray", "--ray")
    import ray
    import ray.util.scheduling_strategies

    ours = not ray.is_initialized()
    try:
        if ours:
            local: dict[str, Any] = {"include_dashboard": False, "num_cpus": jobs, "_node_ip_address": "127.0.0.1"}
            ray.init(address, logging_level="ERROR", log_to_driver=False, **(local if address == "local" else {}))
    except (ConnectionError, ValueError) as error:
        raise UserError(f"Cannot reach Ray at {address}: {str(error).splitlines()[0]} Check --ray.") from None
    try:
        nodes = [node for node in ray.nodes() if node["Alive"]]
        cpus = sorted((cpu, i) for i, node in enumerate(nodes) for cpu in range(int(node["Resources"].get("CPU", 0))))
        if not cpus:
            raise UserError(f"The Ray cluster at {address} has no CPUs. Start a node with --num-cpus.")
        workers = [RayWorker(ray, nodes[i]) for _, i in cpus[:jobs]]
        for worker in workers:
            worker.check()
        yield workers
    finally:
        if ours:
            ray.shutdown()
