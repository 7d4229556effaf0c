"""Where the audit's tests plant a rescan."""

from engine import Region

SIDE = 600
RESCANNED = Region(SIDE, SIDE / 2, 400, 400, 40, mirrored=True)
"""Its centre is on the slide's right edge, so half of it is shared."""
