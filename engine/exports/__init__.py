"""Taking hits out: tables, outlines, figures, hand-outs and tiles."""
