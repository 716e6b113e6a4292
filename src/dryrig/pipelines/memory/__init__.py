"""The memory service behind a pipeline: seeding it, waiting for it and cleaning up."""

from dryrig.pipelines.memory.base import IngestionError, Memory, MemoryServiceError, Thread
from dryrig.pipelines.memory.seeds import read_seeds
from dryrig.pipelines.memory.zep import zep_memory

__all__ = ["IngestionError", "Memory", "MemoryServiceError", "Thread", "read_seeds", "zep_memory"]
