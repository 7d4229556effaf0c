import { distance, midpoint } from "./geometry.js";

const KEY_STEP = 120;
const KEY_MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_ZOOMS = { "+": 2, "=": 2, "-": 0.5 };

/** Let the mouse, fingers and keyboard move a viewer's camera and use its pen. */
export function attachGestures(viewer, canvas) {
  const pointers = new Map();
  let drag = null;

  const place = (event) => ({ x: event.offsetX, y: event.offsetY });
  const handle = (name, handler) =>
    canvas.addEventListener(
      name,
      (event) => {
        handler(event);
        if (name !== "pointermove" || drag || viewer.pen?.hint) viewer.redraw();
      },
      { passive: false },
    );

  const penDrag = (event) => viewer.pen?.dragFrom(place(event), event.shiftKey);

  // One finger pans; two also pinch.
  function cameraDrag(start) {
    const { camera } = viewer;
    const centre = (points) => midpoint(points[0], points.at(-1));
    const spread = (points) => distance(points[0], points.at(-1)) || 1;
    const held = camera.toSlide(centre(start));
    const scale = camera.pose.scale / spread(start);
    return { move: (points) => camera.hold(held, centre(points), scale * spread(points)) };
  }

  // A second finger means a pinch, so what the first had begun to draw is dropped.
  function switchTo(next) {
    if (viewer.pen) viewer.pen.stroke = null;
    drag = next;
    drag?.begin?.();
  }

  handle("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, place(event));
    const drawn = pointers.size === 1 && event.button === 0 && penDrag(event);
    switchTo(drawn || cameraDrag([...pointers.values()]));
  });
  handle("pointermove", (event) => {
    if (viewer.pen) viewer.pen.hover = place(event);
    if (pointers.has(event.pointerId)) {
      pointers.set(event.pointerId, place(event));
      drag.move([...pointers.values()]);
    } else {
      canvas.style.cursor = penDrag(event)?.cursor ?? "grab";
    }
  });
  for (const name of ["pointerup", "pointercancel"]) {
    handle(name, (event) => {
      pointers.delete(event.pointerId);
      if (name === "pointerup") drag?.end?.();
      switchTo(pointers.size ? cameraDrag([...pointers.values()]) : null);
    });
  }
  handle("pointerleave", () => viewer.pen && (viewer.pen.hover = null));
  handle("contextmenu", (event) => viewer.pen && event.preventDefault());
  handle("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 33);
    // A trackpad's pinch arrives as a wheel with the control key down, in much smaller steps.
    viewer.camera.zoom(2 ** (-pixels / (event.ctrlKey ? 80 : 240)), place(event));
  });
  handle("dblclick", (event) => viewer.pen?.hint || viewer.camera.zoom(2, place(event)));
  handle("keydown", (event) => {
    const { camera, pen } = viewer;
    if ((event.ctrlKey || event.metaKey) && event.key === "z") pen?.undo();
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Enter") {
      pen?.closePolygon();
    } else if (event.key === "Escape" && pen?.corners.length) {
      event.stopPropagation(); // It would close a dialog too.
      pen.corners = [];
    } else if (event.key in KEY_ZOOMS) {
      camera.zoom(KEY_ZOOMS[event.key]);
    } else if (event.key in KEY_MOVES) {
      event.preventDefault();
      const [across, down] = KEY_MOVES[event.key];
      const centre = camera.toScreen(camera.pose);
      const next = { x: centre.x + across * KEY_STEP, y: centre.y + down * KEY_STEP };
      camera.hold(camera.toSlide(next), centre);
    }
  });
}
