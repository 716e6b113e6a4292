"""The validation of `[pipeline]`."""

import pytest

from dryrig import InvalidInput
from dryrig.config import Config, PipelineConfig, Settings
from dryrig.pipelines.settings import pipeline_from


def test_an_unknown_dialect_is_rejected(tmp_path):
    settings = Settings(pipeline=PipelineConfig(url="http://127.0.0.1:1", dialect="agui"))
    with pytest.raises(InvalidInput, match="did you mean 'ag-ui'"):
        pipeline_from(Config(tmp_path, settings=settings))
