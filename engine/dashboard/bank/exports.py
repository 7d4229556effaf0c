"""Taking the memory bank out as a table."""

import tempfile
from functools import partial
from pathlib import Path

from engine.archive import Archive
from engine.dashboard.downloads import Download


def bank_downloads(archive: Archive, set_name: str) -> list[Download]:
    """The bank's labels and predictions, without and with each slide's vector."""

    def content(name: str, vectors: bool) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            archive.cases.bank.export(path, vectors=vectors, embedding_set=set_name)
            return path.read_bytes()

    return [
        Download(label, name, media_type, partial(content, name, vectors))
        for label, name, media_type, vectors in (
            ("Labels and predictions (CSV)", "bank.csv", "text/csv", False),
            ("With vectors (Parquet)", "bank.parquet", "application/vnd.apache.parquet", True),
        )
    ]
