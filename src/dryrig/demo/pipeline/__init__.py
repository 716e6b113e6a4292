"""A small pipeline to replay fixtures against, with a Zep stand-in and switches that plant faults."""

from dryrig.demo.pipeline.faults import FAULTS
from dryrig.demo.pipeline.server import FIXTURES, Example, serve

__all__ = ["FAULTS", "FIXTURES", "Example", "serve"]
