"""The memory service behind a pipeline: seeding it, waiting for ingestion and cleaning up."""

from typing import Any

from dryrig.config import MemoryConfig
from dryrig.pipelines.memory.seeds import read_seeds
from dryrig.pipelines.memory.zep import MemoryThread as Thread
from dryrig.pipelines.memory.zep import ZepMemory as Memory

__all__ = ["Memory", "Thread", "read_seeds", "zep_memory"]


def zep_memory(*, session: object, **settings: Any) -> Memory:
    return Memory(MemoryConfig(kind="zep", **settings))
