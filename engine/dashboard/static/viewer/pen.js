import { drawing, editAt } from "./box.js";
import { distance } from "./geometry.js";

const SMALLEST_BOX = 8;
const POINT_SPACING = 3;
const CLICK_SLACK = 14;

const HINTS = {
  box: "Drag to draw a box.",
  polygon: "Click each corner, then the first again. Or drag round the tissue.",
  brush: "Drag to paint. Pan with two fingers or the right button.",
  eraser: "Drag to rub out.",
};

let lastId = 0;

/**
 * The drawing tools. Python owns what has been drawn: each finished stroke is sent there, and is
 * shown from `pending` until a scene says that it was taken. engine/dashboard/strokes.py reads them.
 */
export class Pen {
  pending = [];
  ink = 0;
  /** The brush's width on screen, and where the mouse hovers. */
  size = 36;
  hover = null;
  /** The stroke under way, and the corners of an unfinished polygon. */
  stroke = null;
  corners = [];

  constructor(viewer) {
    this.viewer = viewer;
  }

  follow(settings) {
    this.settings = settings;
    this.tool ??= settings.tool;
    this.pending = this.pending.filter(({ id }) => id > settings.taken);
  }

  get strokes() {
    return this.stroke ? [...this.pending, this.stroke] : this.pending;
  }

  /** A box replaces all that was drawn before it. */
  get newBox() {
    return this.strokes.findLast(({ tool }) => tool === "box")?.box;
  }

  get box() {
    return this.newBox ?? this.settings.box;
  }

  get paints() {
    return this.tool === "brush" || this.tool === "eraser";
  }

  get hint() {
    return HINTS[this.tool];
  }

  get canUndo() {
    return this.settings.can_undo || this.pending.length > 0 || this.corners.length > 0;
  }

  choose(tool) {
    this.tool = tool;
    this.corners = [];
  }

  undo() {
    if (this.corners.length) this.corners.pop();
    else if (this.canUndo) this.#send({ tool: "undo" });
  }

  clear() {
    this.corners = [];
    this.#send({ tool: "clear" });
  }

  sharpen() {
    const { slide } = this.viewer.scene;
    const seen = this.viewer.camera.visible;
    const [left, top] = [Math.max(seen.left, 0), Math.max(seen.top, 0)];
    const width = Math.min(seen.right, slide.width) - left;
    const height = Math.min(seen.bottom, slide.height) - top;
    if (Math.min(width, height) <= 0) return;
    const box = { x: left + width / 2, y: top + height / 2, width, height };
    this.#send({ tool: "sharpen", box });
  }

  closePolygon() {
    if (this.corners.length < 3) return;
    this.#send({ tool: "polygon", ink: this.ink, points: this.corners });
    this.corners = [];
  }

  /** What a drag from a screen point would do, as {cursor, begin, move, end}; null if it pans. */
  dragFrom(start, shifted) {
    const { camera } = this.viewer;
    if (this.tool === "box" || (shifted && this.settings.tools.includes("box"))) {
      return this.#boxDrag(drawing(start, camera));
    }
    if (this.tool !== "move") return this.#lineDrag(start);
    const edit = this.box && editAt(start, this.box, camera);
    return edit && this.#boxDrag(edit);
  }

  #boxDrag({ cursor, boxAt }) {
    const { camera } = this.viewer;
    return {
      cursor,
      move: ([point]) => (this.stroke = { tool: "box", box: boxAt(camera.toSlide(point)) }),
      end: () => {
        const { width = 0, height = 0 } = this.stroke?.box ?? {};
        if (Math.min(width, height) * camera.pose.scale < SMALLEST_BOX) return;
        this.#send(this.stroke);
        this.choose("move");
      },
    };
  }

  #lineDrag(start) {
    const { camera } = this.viewer;
    const { tool, ink } = this;
    const onSlide = (point) => {
      const { x, y } = camera.toSlide(point);
      return { x, y };
    };
    const radius = this.size / 2 / camera.pose.scale;
    const stroke = { tool, ink, radius, points: [onSlide(start)] };
    let [last, reach] = [start, 0];
    return {
      cursor: "crosshair",
      begin: () => (this.stroke = stroke),
      move([point]) {
        if (distance(point, last) < POINT_SPACING) return;
        stroke.points.push(onSlide(point));
        [last, reach] = [point, Math.max(reach, distance(point, start))];
      },
      end: () => {
        if (tool !== "polygon") this.#send(stroke);
        else if (reach < CLICK_SLACK) this.#addCorner(stroke.points[0]);
        else if (this.corners.length) this.corners.push(...stroke.points);
        else this.#send(stroke);
      },
    };
  }

  /** A click on the first corner closes the polygon, and so does a second on the last. */
  #addCorner(point) {
    const { scale } = this.viewer.camera.pose;
    const isAt = (corner) => corner && distance(corner, point) * scale < CLICK_SLACK;
    if (isAt(this.corners[0]) || isAt(this.corners.at(-1))) this.closePolygon();
    else this.corners.push(point);
  }

  #send(stroke) {
    // From the clock, so that ids go on rising when the viewer is mounted afresh.
    lastId = Math.max(lastId + 1, this.settings.taken + 1, Date.now());
    this.pending = [...this.pending, { ...stroke, id: lastId }];
    this.viewer.onStrokes(this.pending);
  }
}
