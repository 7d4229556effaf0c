"""Taking the memory bank out as a table."""

from functools import partial

from engine.archive import Archive
from engine.dashboard.downloads import Download, written_table


def bank_downloads(archive: Archive, set_name: str) -> list[Download]:
    """The bank's labels and predictions, without and with each slide's vector."""
    export = partial(archive.cases.bank.export, embedding_set=set_name)
    return [
        written_table("Labels and predictions (CSV)", "bank.csv", partial(export, vectors=False)),
        written_table("With vectors (Parquet)", "bank.parquet", partial(export, vectors=True)),
    ]
