// Scales and axes. A scale is {ticks, text(tick), title, share(value)}, with shares from 0 to 1.

import { svg } from "./dom.js";
import * as format from "./format.js";

const MARGIN = { left: 48, right: 18, top: 26, bottom: 40 };

export function linearScale(low, high, title, text) {
  const rough = (high - low) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const steps = Math.ceil(high / step) - first;
  const ticks = Array.from({ length: steps + 1 }, (_, index) => (first + index) * step);
  return { ticks, title, text, share: (value) => (value / step - first) / steps };
}

// It spans the values with a little room, and has its ticks at round numbers.
export function logScale(values, base, title) {
  const log = (value) => Math.log(value) / Math.log(base);
  const low = log(Math.min(...values) / 1.5);
  const high = log(Math.max(...values) * 1.5);
  const factors = base === 10 && high - low < 2.5 ? [1, 2, 5] : [1];
  const ticks = [];
  for (let power = Math.floor(low); power <= high; ++power) {
    ticks.push(...factors.map((factor) => factor * base ** power)
      .filter((tick) => log(tick) >= low && log(tick) <= high));
  }
  return { ticks, title, text: format.brief, share: (value) => (log(value) - low) / (high - low) };
}

// `draw` gets functions from values to pixels, and returns the marks.
export function plot({ name, width: room, height: tall, across, up }, draw) {
  const width = Math.max(room, 200);
  const height = across.title ? tall : tall - 16;
  const { left, top } = MARGIN;
  const right = width - MARGIN.right;
  const bottom = tall - MARGIN.bottom;
  const x = (value) => left + across.share(value) * (right - left);
  const y = (value) => bottom - up.share(value) * (bottom - top);
  const stride = Math.ceil(across.ticks.length / Math.max(2, (right - left) / 44));
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  return svg("svg", { class: "chart", width, height, role: "group", "aria-label": name },
    up.ticks.map((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      text(left - 8, y(tick) + 4, "end", up.text(tick)),
    ]),
    across.ticks.filter((_, index) => index % stride === 0).map((tick) => [
      svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom + 4 }),
      text(x(tick), bottom + 18, "middle", across.text(tick)),
    ]),
    text(0, 11, "start", up.title),
    text((left + right) / 2, height - 4, "middle", across.title),
    draw(x, y, { left, right, top, bottom }));
}

export function polyline(kind, points) {
  return svg("polyline", { class: kind, points: points.join(" ") });
}
