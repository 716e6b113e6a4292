"""An example pipeline to replay fixtures against, with a fake Zep server and faults that can be switched on."""

from dryrig.demo.pipeline.dispatch import FAULTS
from dryrig.demo.pipeline.server import FIXTURES, Example, serve

__all__ = ["FAULTS", "FIXTURES", "Example", "serve"]
