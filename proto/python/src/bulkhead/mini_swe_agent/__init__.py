"""An environment for mini-swe-agent: set `environment_class` to `bulkhead.mini_swe_agent.BulkheadEnvironment`."""

from .._episode import InfrastructureFault
from ._environment import BulkheadEnvironment, BulkheadEnvironmentConfig

__all__ = ["BulkheadEnvironment", "BulkheadEnvironmentConfig", "InfrastructureFault"]
