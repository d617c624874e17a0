"""A real control plane, Kueue and the operator as ordinary processes. Only the nodes are simulated."""

from kueuebench.sandbox.control import ComponentStatus, Sandbox
from kueuebench.sandbox.folder import COMPONENTS, TENANTS, Options
from kueuebench.sandbox.install import PerfRunner, conda_tool, perf_runner

__all__ = ["COMPONENTS", "TENANTS", "ComponentStatus", "Options", "PerfRunner", "Sandbox", "conda_tool", "perf_runner"]
