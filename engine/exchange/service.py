"""`Archive.exchange`: pictures in, and tables out."""

from engine.exchange.names import without_extension
from engine.exchange.table_export import to_csv, write_table
from engine.slides.images import load_image


class Exchange:
    """Files for other programs. A table is any rows that map column names to values."""

    read_image = staticmethod(load_image)
    stem = staticmethod(without_extension)
    to_csv = staticmethod(to_csv)
    write_table = staticmethod(write_table)
