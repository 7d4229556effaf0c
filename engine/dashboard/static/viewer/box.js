import { contains, cornersOf, distance, midpoint, spanning, wrapDegrees } from "./geometry.js";

const GRIP_RADIUS = 12;
const TURN_GRIP_OFFSET = 28;

/** The screen positions of a box's corner grips, the middle of its top, and its turning grip. */
export function gripsOf(box, camera) {
  const corners = cornersOf(box).map((corner) => camera.toScreen(corner));
  const centre = camera.toScreen(box);
  const top = midpoint(corners[0], corners[1]);
  const reach = 1 + TURN_GRIP_OFFSET / Math.max(distance(top, centre), 1e-6);
  const turn = {
    x: centre.x + reach * (top.x - centre.x),
    y: centre.y + reach * (top.y - centre.y),
  };
  return { corners, top, turn };
}

/** An edit is {cursor, boxAt}: `boxAt(slidePoint)` is the box once the pointer has got there. */
export function drawing(screenPoint, camera) {
  const start = camera.toSlide(screenPoint);
  return { cursor: "crosshair", boxAt: (point) => spanning(start, point, camera.pose) };
}

/** The edit that a drag from `screenPoint` would make to the box, or null if it misses. */
export function editAt(screenPoint, box, camera) {
  const { corners, turn } = gripsOf(box, camera);
  const isNear = (grip) => distance(grip, screenPoint) <= GRIP_RADIUS;
  if (isNear(turn)) {
    const bearing = ({ x, y }) => (Math.atan2(y - box.y, x - box.x) * 180) / Math.PI;
    return {
      cursor: "alias",
      boxAt: (point) => ({ ...box, angle: wrapDegrees(bearing(point) + 90) }),
    };
  }
  const corner = corners.findIndex(isNear);
  if (corner >= 0) {
    const fixed = cornersOf(box)[(corner + 2) % 4];
    return { cursor: "crosshair", boxAt: (point) => spanning(fixed, point, box) };
  }
  const start = camera.toSlide(screenPoint);
  if (!contains(box, start)) return null;
  return {
    cursor: "move",
    boxAt: ({ x, y }) => ({ ...box, x: box.x + x - start.x, y: box.y + y - start.y }),
  };
}
