import { Camera } from "./camera.js";
import { attachGestures } from "./gestures.js";
import {
  drawImageOn,
  drawMatches,
  drawOutline,
  drawPen,
  drawScaleBar,
  drawShape,
} from "./overlays.js";
import { Pen } from "./pen.js";
import { Tiles } from "./tiles.js";
import { attachTools, updateTools } from "./tools.js";

const FOCUS_SHARE = 0.68;

// Streamlit may unmount a viewer between reruns; its place is kept here until it is back.
const places = new Map();
const viewers = new WeakMap();

/** Streamlit calls this whenever the scene changes. engine/dashboard/viewer.py describes it. */
export default function mount({ parentElement, data, setStateValue }) {
  if (!viewers.has(parentElement)) viewers.set(parentElement, new Viewer(parentElement));
  const viewer = viewers.get(parentElement);
  viewer.onStrokes = (strokes) => setStateValue("strokes", strokes);
  viewer.show(data);
}

class Viewer {
  #images = new Map();
  #frame = null;
  #lastFrameAt = null;
  #place = null;

  constructor(parent) {
    this.root = parent.querySelector(".viewer");
    this.canvas = this.#part("canvas");
    attachGestures(this, this.canvas);
    this.#attachControls();
    attachTools(this);
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  show(scene) {
    const before = this.scene;
    this.scene = scene;
    if (scene.slide.tileUrl !== before?.slide.tileUrl) {
      this.camera = new Camera(scene.slide);
      this.tiles = new Tiles(scene.slide, () => this.redraw());
      this.#place = null;
    }
    this.pen = scene.pen && (this.pen ?? new Pen(this));
    this.pen?.follow(scene.pen);
    // A layer that is made again after each stroke would otherwise pile up.
    for (const url of this.#images.keys()) {
      if (url !== scene.layer?.url && url !== scene.query?.url) this.#images.delete(url);
    }
    this.root.style.height = scene.height;
    this.#part(".legend span").textContent = scene.layer?.legend ?? "";
    this.#part(".legend i").style.background = `linear-gradient(to right, ${scene.layer?.colours})`;
    const ticks = (scene.layer?.ticks ?? []).map((textContent) =>
      Object.assign(document.createElement("b"), { textContent }),
    );
    this.#part(".legend small").replaceChildren(...ticks);
    this.redraw();
  }

  redraw() {
    this.root.ariaBusy = "true";
    this.#frame ??= requestAnimationFrame((now) => this.#render(now));
  }

  #part(selector) {
    return this.root.querySelector(selector);
  }

  #attachControls() {
    const actions = {
      in: () => this.camera.zoom(2),
      out: () => this.camera.zoom(0.5),
      whole: () => this.camera.glideTo(this.camera.overview),
      focus: () => this.camera.glideTo(this.#focusPose(false)),
      upright: () => this.camera.glideTo(this.#focusPose(true)),
      matches: () => (this.showMatches = !this.showMatches),
      save: () => this.#saveScreenshot(),
    };
    for (const [name, act] of Object.entries(actions)) {
      this.#part(`.${name}`).onclick = () => {
        act();
        this.redraw();
      };
    }
    this.root.oninput = () => this.redraw();
  }

  #focusPose(upright) {
    const { focus } = this.scene;
    if (!focus) return this.camera.overview;
    return this.camera.framing(focus, FOCUS_SHARE, upright ? focus : {});
  }

  #render(now) {
    this.#frame = null;
    const { camera, canvas } = this;
    if (!canvas.clientWidth || !canvas.clientHeight) return;
    camera.size = { width: canvas.clientWidth, height: canvas.clientHeight };
    this.#followFocus();
    const moving = camera.advance(now - (this.#lastFrameAt ?? now - 16));
    this.#lastFrameAt = moving ? now : null;
    places.set(this.scene.key, { place: this.#place, pose: camera.pose });
    this.#paint();
    this.#updateControls();
    const loading = [...this.#images.values()].some((image) => !image.complete);
    this.root.ariaBusy = String(this.tiles.busy || loading || this.pen?.pending.length > 0);
    canvas.dataset.view = camera.matrix.toString();
    if (moving) this.redraw();
  }

  /** Move only when the page asks for another slide or region, never for a mere rerun. */
  #followFocus() {
    const { key, slide, focus, upright } = this.scene;
    const place = JSON.stringify([slide.tileUrl, focus]);
    if (place === this.#place) return;
    const kept = places.get(key);
    if (this.#place) this.camera.glideTo(this.#focusPose(upright));
    else this.camera.jumpTo(kept?.place === place ? kept.pose : this.#focusPose(upright));
    this.#place = place;
  }

  #paint() {
    const { camera, canvas, scene } = this;
    const ratio = window.devicePixelRatio;
    canvas.width = Math.round(camera.size.width * ratio);
    canvas.height = Math.round(camera.size.height * ratio);
    const context = canvas.getContext("2d");
    context.fillStyle = getComputedStyle(this.root).backgroundColor;
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.scale(ratio, ratio);

    context.save();
    context.setTransform(new DOMMatrix().scale(ratio).multiply(camera.matrix));
    context.rect(0, 0, scene.slide.width, scene.slide.height);
    context.clip();
    this.tiles.draw(context, camera.visible, camera.pose.scale * ratio);
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    const layer = this.#image(scene.layer?.url);
    if (layer) drawImageOn(context, camera, layer, scene.layer, this.#level(".legend"));
    context.restore();

    const query = this.#image(scene.query?.url);
    if (query) drawImageOn(context, camera, query, scene.query, this.#level(".blend"));
    for (const outline of scene.outlines) drawOutline(context, camera, outline);
    if (query && this.showMatches && scene.query.matches.length) {
      drawMatches(context, camera, query, scene.query);
    }
    if (!this.pen?.newBox) for (const shape of scene.shapes) drawShape(context, camera, shape);
    if (this.pen) drawPen(context, camera, this.pen);
    drawScaleBar(context, camera, scene.slide.mpp);
  }

  #level(control) {
    return this.#part(`${control} input`).valueAsNumber / 100;
  }

  /** The image at `url` if it has arrived; its arrival redraws. */
  #image(url) {
    if (!url) return null;
    if (!this.#images.has(url)) {
      const image = new Image();
      image.onload = image.onerror = () => this.redraw();
      image.src = url;
      this.#images.set(url, image);
    }
    const image = this.#images.get(url);
    return image.complete && image.naturalWidth ? image : null;
  }

  #updateControls() {
    const { focus, query, layer } = this.scene;
    const shown = {
      ".focus": focus,
      ".upright": focus && (focus.mirrored || Math.abs(focus.angle) > 0.5),
      ".blend": query,
      ".matches": query?.matches.length,
      ".legend": layer,
      ".problem": this.tiles.problem,
    };
    for (const [selector, show] of Object.entries(shown)) this.#part(selector).hidden = !show;
    updateTools(this.root, this.pen);
    this.#part(".matches").ariaPressed = String(Boolean(this.showMatches));
    this.#part(".problem").textContent = this.tiles.problem;
  }

  #saveScreenshot() {
    this.canvas.toBlob((blob) => {
      const link = document.createElement("a");
      link.href = URL.createObjectURL(blob);
      link.download = `${this.scene.slide.name}.png`;
      link.click();
      URL.revokeObjectURL(link.href);
    });
  }
}
