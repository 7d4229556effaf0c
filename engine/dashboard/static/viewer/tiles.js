import { clamp } from "./geometry.js";

const KEPT_TILES = 240;
const REQUESTS_AT_ONCE = 4;

/** A slide's pixels. A tile of level n shows `tileSize` pixels a side, 2^n times reduced. */
export class Tiles {
  #kept = new Map();
  #failed = new Set();
  #loading = new Set();
  #overview;

  constructor(slide, onLoad) {
    this.slide = slide;
    this.onLoad = onLoad;
    this.problem = null;
    this.#load("overview", slide.thumbnailUrl, (bitmap) => (this.#overview = bitmap));
  }

  get busy() {
    return this.#loading.size > 0;
  }

  /** Draw what has arrived, coarse under fine, and ask for what is missing. */
  draw(context, visible, devicePixelsPerPixel) {
    if (this.#loading.has("overview")) return;
    const { width, height } = this.slide;
    if (this.#overview) context.drawImage(this.#overview, 0, 0, width, height);
    // Coarse levels are dear in files without a pyramid, so the overview serves while it can.
    if ((this.#overview?.width ?? 0) < 0.9 * width * Math.min(devicePixelsPerPixel, 1)) {
      const level = Math.max(0, Math.floor(0.25 - Math.log2(devicePixelsPerPixel)));
      const wanted = this.#covering(visible, level);
      const missing = wanted.filter(({ key }) => !this.#kept.has(key));
      const standIns = missing.length ? [3, 2, 1] : [];
      for (const coarser of standIns) this.#paint(context, this.#covering(visible, level + coarser));
      this.#paint(context, wanted);
      this.#request(missing);
    }
  }

  #covering({ left, right, top, bottom }, level) {
    const side = this.slide.tileSize * 2 ** level;
    const index = (position, extent) => Math.floor(clamp(position, 0, extent - 1) / side);
    const { width, height } = this.slide;
    const tiles = [];
    for (let row = index(top, height); row <= index(bottom, height); row++) {
      for (let column = index(left, width); column <= index(right, width); column++) {
        const [x, y] = [column * side, row * side];
        const offCentre = Math.hypot(2 * x + side - left - right, 2 * y + side - top - bottom);
        tiles.push({ key: `level=${level}&column=${column}&row=${row}`, x, y, side, offCentre });
      }
    }
    return tiles.sort((a, b) => a.offCentre - b.offCentre);
  }

  #paint(context, tiles) {
    for (const { key, x, y, side } of tiles) {
      const bitmap = this.#kept.get(key);
      if (!bitmap) continue;
      // A Map keeps the order of insertion, so this leaves the least recently drawn tile first.
      this.#kept.delete(key);
      this.#kept.set(key, bitmap);
      // Smoothed edges would let a hairline of the background through between neighbours.
      const overlap = side / this.slide.tileSize / 4;
      context.drawImage(bitmap, x - overlap, y - overlap, side + 2 * overlap, side + 2 * overlap);
    }
  }

  #request(tiles) {
    for (const { key } of tiles) {
      if (this.#loading.size >= REQUESTS_AT_ONCE) return;
      if (this.#loading.has(key) || this.#failed.has(key)) continue;
      this.#load(key, `${this.slide.tileUrl}&${key}`, (bitmap) => this.#keep(key, bitmap));
    }
  }

  #keep(key, bitmap) {
    this.#kept.set(key, bitmap);
    if (this.#kept.size > KEPT_TILES) {
      const [[oldest, unused]] = this.#kept;
      unused.close();
      this.#kept.delete(oldest);
    }
  }

  async #load(key, url, use) {
    this.#loading.add(key);
    try {
      const response = await fetch(url);
      if (!response.ok) throw new Error(await response.text());
      use(await createImageBitmap(await response.blob()));
    } catch (error) {
      this.#failed.add(key);
      this.problem = error.message;
    }
    this.#loading.delete(key);
    this.onLoad();
  }
}
