// Everything drawn over the tissue. The context is in CSS pixels unless a function says otherwise.
import { gripsOf } from "./box.js";
import { cornersOf, frameOf } from "./geometry.js";

const FONT = "600 12px system-ui, sans-serif";
const HALO = "rgba(0, 0, 0, 0.55)";
const MARGIN = 12;

/** Lay an image on a region of the slide. */
export function drawImageOn(context, camera, image, { region, size, part }, opacity) {
  const { a, b, c, d, e, f } = camera.matrix.multiply(frameOf(region));
  context.save();
  context.transform(a, b, c, d, e, f);
  context.globalAlpha = opacity;
  // `part` is in the pixels of `size`, and the image may have been kept smaller than that.
  const whole = [0, 0, image.naturalWidth, image.naturalHeight];
  const shown = part?.map((value) => (value * image.naturalWidth) / size[0]) ?? whole;
  const { width, height } = region;
  context.drawImage(image, ...shown, -width / 2, -height / 2, width, height);
  context.restore();
}

export function drawOutline(context, camera, { region, colour, label, faint }) {
  const corners = cornersOf(region).map((corner) => camera.toScreen(corner));
  context.beginPath();
  for (const { x, y } of corners) context.lineTo(x, y);
  context.closePath();
  context.setLineDash(faint ? [7, 7] : []);
  strokeWithHalo(context, colour, faint ? 1.5 : 3);
  context.setLineDash([]);
  if (label) drawTag(context, label, corners[0], colour);
}

/** An area of any shape. Its `rings` are lists of [x, y], and one within another is a hole. */
export function drawShape(context, camera, { rings, colour }) {
  const { matrix } = camera;
  context.beginPath();
  for (const ring of rings) {
    trace(context, ring.map(([x, y]) => matrix.transformPoint({ x, y })));
    context.closePath();
  }
  context.fillStyle = `${colour}30`;
  context.fill("evenodd");
  strokeWithHalo(context, colour, 2);
}

/** What Python has yet to take from the pen, and the brush's own size. */
export function drawPen(context, camera, pen) {
  const { matrix } = camera;
  const onScreen = (points) => points.map((point) => matrix.transformPoint(point));
  const colourOf = ({ tool, ink }) =>
    tool === "eraser" ? "#ffffff" : pen.settings.inks[ink].colour;
  context.lineCap = context.lineJoin = "round";
  for (const stroke of pen.strokes.filter(({ points }) => points)) {
    context.beginPath();
    trace(context, onScreen(stroke.points));
    if (stroke.tool === "polygon") {
      if (stroke !== pen.stroke) context.closePath();
      strokeWithHalo(context, colourOf(stroke), 2);
    } else {
      context.strokeStyle = `${colourOf(stroke)}99`;
      context.lineWidth = 2 * stroke.radius * camera.pose.scale;
      context.stroke();
    }
  }
  if (pen.corners.length) {
    const corners = onScreen(pen.corners);
    context.beginPath();
    trace(context, pen.hover && !pen.stroke ? [...corners, pen.hover] : corners);
    strokeWithHalo(context, colourOf(pen), 2);
    drawDot(context, corners[0], 6, "white");
  }
  if (pen.paints && pen.hover) {
    context.beginPath();
    context.arc(pen.hover.x, pen.hover.y, pen.size / 2, 0, 2 * Math.PI);
    strokeWithHalo(context, colourOf(pen), 1);
  }
  context.lineCap = "butt";
  if (pen.box) drawBox(context, camera, pen.box, pen.settings.inks[0].colour, pen.tool === "move");
}

function drawBox(context, camera, region, colour, withGrips) {
  drawOutline(context, camera, { region, colour });
  if (!withGrips) return;
  const { corners, top, turn } = gripsOf(region, camera);
  context.beginPath();
  context.moveTo(top.x, top.y);
  context.lineTo(turn.x, turn.y);
  strokeWithHalo(context, colour, 1.5);
  for (const corner of corners) drawDot(context, corner, 5, "white");
  drawDot(context, turn, 7, colour);
}

/** Show the query in a corner, and join each of its matched points to its place on the slide. */
export function drawMatches(context, camera, image, { size, matches }) {
  const [width, height] = size;
  const scale = (0.34 * Math.min(camera.size.width, camera.size.height)) / Math.max(width, height);
  const left = camera.size.width - MARGIN - width * scale;
  const top = camera.size.height - MARGIN - height * scale;
  context.drawImage(image, left, top, width * scale, height * scale);
  context.beginPath();
  context.rect(left, top, width * scale, height * scale);
  strokeWithHalo(context, "white", 1.5);
  for (const [queryX, queryY, x, y] of matches) {
    const from = { x: left + queryX * scale, y: top + queryY * scale };
    const to = camera.toScreen({ x, y });
    const hue = (Math.atan2(queryY - height / 2, queryX - width / 2) * 180) / Math.PI;
    context.beginPath();
    context.moveTo(from.x, from.y);
    context.lineTo(to.x, to.y);
    context.lineWidth = 1;
    context.strokeStyle = `hsl(${hue} 100% 45% / 0.55)`;
    context.stroke();
    drawDot(context, from, 2.5, `hsl(${hue} 100% 55%)`);
    drawDot(context, to, 4, `hsl(${hue} 100% 55%)`);
  }
}

/** A bar of a round length: in µm or mm if the slide's scale is known, else in pixels. */
export function drawScaleBar(context, camera, mpp) {
  const unitsPerPixel = (mpp ?? 1) / camera.pose.scale;
  const longest = 140 * unitsPerPixel;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const length = decade * [5, 2, 1].find((step) => step * decade <= longest * 1.0001);
  const rounded = Number(length.toPrecision(1));
  let text = `${rounded} px, scale unknown`;
  if (mpp) text = rounded >= 1000 ? `${rounded / 1000} mm` : `${rounded} µm`;

  context.font = FONT;
  const bar = length / unitsPerPixel;
  const top = camera.size.height - MARGIN - 32;
  context.fillStyle = "rgba(255, 255, 255, 0.88)";
  context.beginPath();
  context.roundRect(MARGIN, top, Math.max(bar, context.measureText(text).width) + 16, 32, 6);
  context.fill();
  context.fillStyle = "#1c1b22";
  context.fillRect(MARGIN + 8, top + 22, bar, 3);
  context.textAlign = "left";
  context.textBaseline = "middle";
  context.fillText(text, MARGIN + 8, top + 12);
}

function trace(context, points) {
  // A line of no length is not drawn, and a click of the brush must leave a dot.
  context.moveTo(points[0].x + 0.01, points[0].y);
  for (const { x, y } of points) context.lineTo(x, y);
}

function strokeWithHalo(context, colour, width) {
  context.lineJoin = "round";
  for (const [style, lineWidth] of [[HALO, width + 1.5], [colour, width]]) {
    context.strokeStyle = style;
    context.lineWidth = lineWidth;
    context.stroke();
  }
}

function drawDot(context, { x, y }, radius, colour) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = colour;
  context.fill();
  context.lineWidth = 1;
  context.strokeStyle = HALO;
  context.stroke();
}

function drawTag(context, text, { x, y }, colour) {
  context.font = FONT;
  const width = Math.max(context.measureText(text).width + 10, 20);
  context.beginPath();
  context.roundRect(x - width / 2, y - 10, width, 20, 10);
  strokeWithHalo(context, colour, 0.5);
  context.fillStyle = colour;
  context.fill();
  context.fillStyle = "black";
  context.textAlign = "center";
  context.textBaseline = "middle";
  context.fillText(text, x, y + 1);
}
