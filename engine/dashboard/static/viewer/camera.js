import { boundsOf, clamp, cornersOf, frameOf, wrapDegrees } from "./geometry.js";

const MAX_SCALE = 4;
const EASING_MS = 70;

/**
 * What part of a slide is on screen. A pose is {x, y, scale, angle, mirrored}: the slide point at
 * the centre, CSS pixels to a slide pixel, and the orientation of a region that appears upright.
 */
export class Camera {
  constructor(slide) {
    const { width, height } = slide;
    this.whole = { x: width / 2, y: height / 2, width, height };
    this.size = { width: 1, height: 1 };
    this.pose = this.goal = { x: 0, y: 0, scale: 1, angle: 0, mirrored: false };
    this.pivot = null;
  }

  /** From slide pixels to CSS pixels. */
  get matrix() {
    return new DOMMatrix()
      .translate(this.size.width / 2, this.size.height / 2)
      .scale(this.pose.scale)
      .multiply(frameOf(this.pose).inverse());
  }

  toScreen(point) {
    return this.matrix.transformPoint(point);
  }

  toSlide(point) {
    return this.matrix.inverse().transformPoint(point);
  }

  /** The upright bounds, in slide pixels, of everything on screen. */
  get visible() {
    const { width, height } = this.size;
    const { scale } = this.pose;
    return boundsOf(cornersOf({ ...this.pose, width: width / scale, height: height / scale }));
  }

  /** The pose in which `region` takes up `share` of the view, turned as `orientation` is. */
  framing(region, share, { angle = 0, mirrored = false } = {}) {
    const centre = { x: region.x, y: region.y, angle, mirrored };
    const toView = frameOf(centre).inverse();
    const box = boundsOf(cornersOf(region).map((corner) => toView.transformPoint(corner)));
    const fit = Math.min(
      this.size.width / (box.right - box.left),
      this.size.height / (box.bottom - box.top),
    );
    return { ...centre, scale: Math.min(share * fit, MAX_SCALE) };
  }

  get overview() {
    return this.framing(this.whole, 0.96);
  }

  jumpTo(pose) {
    this.pose = this.goal = pose;
    this.pivot = null;
  }

  glideTo(pose) {
    this.goal = pose;
    this.pivot = null;
  }

  /** Move the slide so that `slidePoint` lies under `screenPoint`. */
  hold(slidePoint, screenPoint, scale = this.pose.scale) {
    this.jumpTo({ ...this.pose, scale: this.#limited(scale) });
    this.jumpTo(this.#holding(slidePoint, screenPoint));
  }

  /** Zoom smoothly, keeping the tissue under `screenPoint` in place. */
  zoom(factor, screenPoint = { x: this.size.width / 2, y: this.size.height / 2 }) {
    this.goal = { ...this.goal, scale: this.#limited(this.goal.scale * factor) };
    this.pivot = { slidePoint: this.toSlide(screenPoint), screenPoint };
  }

  /** Ease towards the goal, and return whether there is further to go. */
  advance(elapsedMs) {
    const { pose, goal } = this;
    const zoom = Math.log(goal.scale / pose.scale);
    const turn = wrapDegrees(goal.angle - pose.angle);
    const shift = Math.hypot(goal.x - pose.x, goal.y - pose.y) * pose.scale;
    const arrived = Math.abs(zoom) < 0.002 && Math.abs(turn) < 0.1 && shift < 0.5;
    const step = arrived ? 1 : 1 - Math.exp(-elapsedMs / EASING_MS);
    this.pose = {
      x: pose.x + step * (goal.x - pose.x),
      y: pose.y + step * (goal.y - pose.y),
      scale: pose.scale * Math.exp(step * zoom),
      angle: pose.angle + step * turn,
      mirrored: goal.mirrored,
    };
    if (this.pivot) {
      this.pose = this.#holding(this.pivot.slidePoint, this.pivot.screenPoint);
      this.goal = { ...goal, x: this.pose.x, y: this.pose.y };
    }
    return !arrived;
  }

  #limited(scale) {
    return clamp(scale, this.overview.scale / 2, MAX_SCALE);
  }

  #holding(slidePoint, screenPoint) {
    const under = this.toSlide(screenPoint);
    return {
      ...this.pose,
      x: clamp(this.pose.x + slidePoint.x - under.x, 0, this.whole.width),
      y: clamp(this.pose.y + slidePoint.y - under.y, 0, this.whole.height),
    };
  }
}
