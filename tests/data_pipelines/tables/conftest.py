from dataclasses import replace

import pytest

from data_pipelines.tables.format import AS_FOUND
from data_pipelines.tables.reading import read_table


@pytest.fixture
def table_of(tmp_path):
    def table_of(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, replace(AS_FOUND, **options), "series", ["time"])

    return table_of
