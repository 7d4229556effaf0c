import { drawing, editAt } from "./box.js";
import { distance, midpoint } from "./geometry.js";

const SMALLEST_BOX = 8;
const KEY_STEP = 120;
const KEY_MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_ZOOMS = { "+": 2, "=": 2, "-": 0.5 };

/** Let the mouse, fingers and keyboard move a viewer's camera and edit its box. */
export function attachGestures(viewer, canvas) {
  const pointers = new Map();
  let drag = null;

  const place = (event) => ({ x: event.offsetX, y: event.offsetY });
  const handle = (name, handler) =>
    canvas.addEventListener(
      name,
      (event) => {
        handler(event);
        if (name !== "pointermove" || drag) viewer.redraw();
      },
      { passive: false },
    );

  function editFor(event) {
    if (!viewer.editable) return null;
    if (viewer.drawing || event.shiftKey) return drawing(place(event), viewer.camera);
    return viewer.box && editAt(place(event), viewer.box, viewer.camera);
  }

  function boxDrag(edit) {
    const before = viewer.box;
    return {
      move: ([point]) => (viewer.box = edit.boxAt(viewer.camera.toSlide(point))),
      end() {
        const { box, camera } = viewer;
        if (box === before) return;
        if (Math.min(box.width, box.height) * camera.pose.scale < SMALLEST_BOX) viewer.box = before;
        else viewer.commitBox();
      },
    };
  }

  // One finger pans; two also pinch.
  function cameraDrag(start) {
    const { camera } = viewer;
    const centre = (points) => midpoint(points[0], points.at(-1));
    const spread = (points) => distance(points[0], points.at(-1)) || 1;
    const held = camera.toSlide(centre(start));
    const scale = camera.pose.scale / spread(start);
    return { move: (points) => camera.hold(held, centre(points), scale * spread(points)), end() {} };
  }

  handle("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, place(event));
    drag?.end();
    const edit = pointers.size === 1 && event.button === 0 && editFor(event);
    drag = edit ? boxDrag(edit) : cameraDrag([...pointers.values()]);
  });
  handle("pointermove", (event) => {
    if (pointers.has(event.pointerId)) {
      pointers.set(event.pointerId, place(event));
      drag.move([...pointers.values()]);
    } else {
      canvas.style.cursor = editFor(event)?.cursor ?? "grab";
    }
  });
  for (const name of ["pointerup", "pointercancel"]) {
    handle(name, (event) => {
      pointers.delete(event.pointerId);
      drag?.end();
      drag = pointers.size ? cameraDrag([...pointers.values()]) : null;
    });
  }
  handle("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 33);
    // A trackpad's pinch arrives as a wheel with the control key down, in much smaller steps.
    viewer.camera.zoom(2 ** (-pixels / (event.ctrlKey ? 80 : 240)), place(event));
  });
  handle("dblclick", (event) => viewer.camera.zoom(2, place(event)));
  handle("keydown", (event) => {
    const { camera } = viewer;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in KEY_ZOOMS) {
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
