// Points are {x, y}. A region is {x, y, width, height, angle, mirrored}, as in engine.geometry.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
export const midpoint = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
export const wrapDegrees = (angle) => ((((angle + 180) % 360) + 360) % 360) - 180;

/** The matrix from a region's own axes, centred on it and in slide pixels, to the slide. */
export function frameOf({ x, y, angle = 0, mirrored = false }) {
  return new DOMMatrix().translate(x, y).rotate(angle).scale(mirrored ? -1 : 1, 1);
}

/** Where the region's top-left, top-right, bottom-right and bottom-left corners land. */
export function cornersOf(region) {
  const frame = frameOf(region);
  return [[-1, -1], [1, -1], [1, 1], [-1, 1]].map(([across, down]) =>
    frame.transformPoint({ x: (across * region.width) / 2, y: (down * region.height) / 2 }),
  );
}

export function contains(region, point) {
  const local = frameOf(region).inverse().transformPoint(point);
  return Math.abs(local.x) <= region.width / 2 && Math.abs(local.y) <= region.height / 2;
}

export function boundsOf(points) {
  const xs = points.map((point) => point.x);
  const ys = points.map((point) => point.y);
  return {
    left: Math.min(...xs),
    right: Math.max(...xs),
    top: Math.min(...ys),
    bottom: Math.max(...ys),
  };
}

/** The region with two given opposite corners, on the axes of `like`. */
export function spanning(first, second, like) {
  const frame = frameOf({ ...like, ...midpoint(first, second) });
  const local = frame.inverse().transformPoint(first);
  return {
    ...midpoint(first, second),
    width: 2 * Math.abs(local.x),
    height: 2 * Math.abs(local.y),
    angle: like.angle,
    mirrored: like.mirrored,
  };
}
