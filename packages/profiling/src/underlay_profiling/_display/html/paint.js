// Drawing the timeline: boxes and text first, and then the lanes, plots, ruler and overview.

class Painter {
  constructor(data) {
    this.data = data;
    this.readTheme();
  }

  readTheme() {
    const style = getComputedStyle(document.body);
    const read = (name) => style.getPropertyValue(`--${name}`).trim();
    const names = ["card", "band", "line", "grid", "text", "muted", "accent", "error", "veil", "label"];
    this.theme = Object.fromEntries(names.map((name) => [name, read(name)]));
    this.family = style.fontFamily;
    const [light, chroma] = [read("span-light"), read("span-chroma")];
    this.colors = this.data.colors.map(([hue, shade]) => `oklch(${light - shade} ${chroma} ${hue})`);
  }

  /** Clear `canvas`, size it for the screen, and draw on it from now on. */
  begin(canvas, view, width, height) {
    const scale = devicePixelRatio;
    const [across, down] = [Math.round(width * scale), Math.round(height * scale)];
    if (canvas.width !== across || canvas.height !== down) {
      Object.assign(canvas, { width: across, height: down });
    }
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(this, { pen: canvas.getContext("2d"), view, width });
    this.pen.setTransform(scale, 0, 0, scale, 0, 0);
    this.pen.textBaseline = "middle";
    this.font();
    this.box(this.theme.card, 0, 0, width, height);
  }

  font(weight = 400) {
    this.pen.font = `${weight} 11px ${this.family}`;
  }

  box(color, x, y, width, height) {
    this.pen.fillStyle = color;
    this.pen.fillRect(x, y, width, height);
  }

  /** Write as much of `text` as fits in `room`, and return its width. Layers and workers differ at the end. */
  text(color, text, x, y, room, keepEnd = false) {
    const width = (each) => this.pen.measureText(each).width;
    if (text.length > room / 2 || width(text) > room) {
      const whole = text;
      const word = keepEnd ? whole.split(/[ .]/).at(-1) : "";
      const short = (kept) => {
        if (kept < word.length + 3) return kept < word.length ? `${word.slice(0, kept)}\u2026` : word;
        const end = keepEnd ? Math.min(kept, Math.max(9, (kept * 2) / 3)) | 0 : 0;
        return `${whole.slice(0, kept - end)}\u2026${whole.slice(whole.length - end)}`;
      };
      const fits = bisect(0, Math.min(text.length, room / 2) | 0, (n) => width(short(n)) > room) - 1;
      text = fits > 1 ? short(fits) : "";
    }
    this.pen.fillStyle = color;
    this.pen.fillText(text, x, y + 0.5);
    return width(text);
  }

  /** Call `draw(span, x, width, cover)` for each span, or for each pixel that holds several. */
  each(strip, draw) {
    const { view } = this;
    const { start, duration } = this.data;
    for (let i = strip.seek(view.start); i < strip.spans.length;) {
      const span = strip.spans[i];
      const from = Math.max(view.x(start[span]), view.left);
      if (from > view.right) break;
      const to = Math.min(view.x(start[span] + duration[span]), view.right);
      const pixel = Math.floor(from);
      if (to - from >= 1) {
        draw(span, from, to - from, 1);
        i++;
        continue;
      }
      const next = strip.seek(view.time(pixel + 1), i + 1);
      const cover = (strip.covered[next] - strip.covered[i]) / view.perPixel;
      draw(strip.spans[(i + next) >>> 1], pixel, 1, Math.min(cover, 1));
      i = next;
    }
  }

  spans(strip, y, height, { alpha = 1, faintest = 0.45 } = {}) {
    const { pen, data } = this;
    this.each(strip, (span, x, width, cover) => {
      pen.globalAlpha = alpha * Math.max(cover, faintest);
      const color = this.colors[data.name[span]];
      if (width < 5 || height < 10) return this.box(color, x, y, width, height);
      pen.fillStyle = color;
      pen.beginPath();
      pen.roundRect(x, y, width - 1, height, 3);
      pen.fill();
      if (width < 30) return;
      const middle = y + height / 2;
      const name = data.names[data.name[span]];
      const used = this.text(this.theme.label, name, x + 5, middle, width - 9, true);
      if (width - used < 70) return;
      pen.globalAlpha = alpha * 0.65;
      this.text(this.theme.label, formatDuration(data.duration[span]), x + used + 11, middle, 60);
    });
    pen.globalAlpha = 1;
  }

  /** Call `draw(marker, x, color)` for the markers in view, one to a pixel. */
  markers(draw) {
    const { view } = this;
    const { markers } = this.data;
    const after = (time, from) => bisect(from, markers.length, (i) => markers[i].time >= time);
    for (let i = after(view.start, 0); i < markers.length;) {
      const marker = markers[i];
      const x = Math.floor(view.x(marker.time));
      if (x > view.right) break;
      draw(marker, x, CSS.supports("color", marker.color) ? marker.color : this.theme.muted);
      i = after(view.time(x + 1), i + 1);
    }
  }

  strip({ all, found, failed }, y, height) {
    this.spans(all, y, height, { alpha: found ? 0.2 : 1 });
    if (found) this.spans(found, y, height, { faintest: 1 });
    this.each(failed, (_, x, width) => this.box(this.theme.error, x, y + height - 3, width, 3));
  }

  lane(track, top, { bottom, outlined }) {
    const { pen, theme, view, data } = this;
    const { lane } = track;
    const first = Math.max(0, Math.floor((-top - PADDING) / LEVEL));
    for (let level = first; level < track.levels && top + level * LEVEL < bottom; level++) {
      this.strip(lane.strips[level], top + PADDING + level * LEVEL, LEVEL - 1);
    }
    for (const span of outlined) {
      if (!(span >= lane.first && span < lane.stop && data.depth[span] < track.levels)) continue;
      const from = Math.max(view.x(data.start[span]), view.left);
      const to = Math.min(view.x(data.start[span] + data.duration[span]), view.right);
      if (to < from) continue;
      Object.assign(pen, { strokeStyle: theme.text, lineWidth: 1.5 });
      pen.beginPath();
      const y = top + PADDING + data.depth[span] * LEVEL;
      pen.roundRect(from, y, Math.max(to - from - 1, 1), LEVEL - 1, 3);
      pen.stroke();
    }
    const y = top + PADDING + LEVEL / 2;
    if (lane.levels > 1) this.text(theme.muted, track.folded ? "\u25b8" : "\u25be", 18, y, 20);
    this.text(theme.muted, lane.name, 30, y, view.left - 38);
  }

  /** A step plot, which keeps the extremes of each pixel. NaN and infinity are red lines. */
  counter({ counter }, top) {
    const { pen, theme, view } = this;
    const { times, values, low, high } = counter;
    const floor = top + PLOT - 6;
    const y = (value) => floor - (high > low ? (value - low) / (high - low) : 0.5) * (PLOT - 12);
    const line = new Path2D();
    let [from, level] = [null, null];
    let i = Math.max(bisect(0, times.length, (n) => times[n] >= view.start) - 1, 0);
    while (i < times.length && view.x(times[i]) <= view.right) {
      const x = Math.max(Math.floor(view.x(times[i])), view.left);
      const until = view.time(x + 1);
      let [least, most, last, broken] = [Infinity, -Infinity, null, false];
      do {
        const value = values[i];
        if (!Number.isFinite(value)) broken = true;
        else {
          least = Math.min(least, value);
          most = Math.max(most, value);
          last = value;
        }
      } while (++i < times.length && times[i] < until);
      if (broken) this.box(theme.error, x, top + 4, 2, PLOT - 8);
      if (last === null) continue;
      for (const value of [level ?? last, least, most, last]) line.lineTo(x, y(value));
      [from, level] = [from ?? x, last];
    }
    if (from !== null) {
      line.lineTo(view.right, y(level));
      Object.assign(pen, { strokeStyle: theme.accent, fillStyle: theme.accent, lineWidth: 1.25 });
      pen.stroke(line);
      line.lineTo(view.right, floor + 2);
      line.lineTo(from, floor + 2);
      pen.globalAlpha = 0.12;
      pen.fill(line);
      pen.globalAlpha = 1;
    }
    this.text(theme.accent, counter.name, 30, top + 16, view.left - 38);
    const range =
      high >= low ? `${formatValue(low, true)} to ${formatValue(high, true)}` : "not finite";
    this.text(theme.muted, range, 30, top + 32, view.left - 38);
  }

  process(track, top) {
    const { process, folded } = track;
    const { theme, width, view } = this;
    const y = top + HEADING / 2;
    this.box(theme.band, 0, top, width, HEADING);
    this.text(theme.muted, folded ? "\u25b8" : "\u25be", 8, y, 20);
    this.font(600);
    const used = this.text(theme.text, process.label, 20, y, folded ? view.left - 24 : width / 2, true);
    this.font();
    if (!folded) return this.text(theme.muted, `pid ${process.pid}`, used + 30, y, 100);
    const height = levelHeight(track);
    for (let level = 0; level < track.levels; level++) {
      this.strip(track.lane.strips[level], top + PADDING / 2 + level * height, height - 1);
    }
  }

  tracks(tracks, scroll, bottom, outlined) {
    const { pen, theme, view } = this;
    for (const time of view.ticks().times)
      this.box(theme.grid, Math.round(view.x(time)), 0, 1, bottom);
    pen.globalAlpha = 0.6;
    this.markers((_, x, color) => this.box(color, x, 0, 1, bottom));
    pen.globalAlpha = 1;
    for (const track of tracks.between(scroll, scroll + bottom)) {
      const top = track.top - scroll;
      this[track.kind](track, top, { bottom, outlined });
      this.box(track.kind === "process" ? theme.line : theme.grid, 0, top, this.width, 1);
    }
  }

  ruler(height) {
    const { pen, theme, view } = this;
    const { step, times } = view.ticks();
    const flags = [];
    this.markers((marker, x, color) => flags.push({ marker, x, color }));
    for (const [i, flag] of flags.entries()) {
      const room = Math.min((flags[i + 1]?.x ?? this.width) - flag.x - 10, 160);
      pen.fillStyle = flag.color;
      pen.fill(new Path2D(`M${flag.x - 4} ${height - 8}h9l-4.5 8z`));
      this.font(600);
      const used =
        room > 20 ? this.text(theme.text, flag.marker.name, flag.x + 7, height / 2, room) : 0;
      flag.until = used ? flag.x + used + 10 : -Infinity;
    }
    this.font();
    for (const time of times) {
      const x = Math.round(view.x(time));
      const label = formatMoment(time, step, view.start + view.length);
      const until = x + 8 + pen.measureText(label).width;
      if (until > this.width || flags.some((flag) => flag.x < until && flag.until > x)) continue;
      this.box(theme.line, x, 6, 1, height - 6);
      this.text(theme.muted, label, x + 5, height / 2, 200);
    }
  }

  /** The outermost spans of the whole run, veiled outside `chosen`. */
  overview(chosen, height) {
    const { theme, view } = this;
    const { lanes } = this.data;
    const rows = Math.min(lanes.length, 8);
    const step = Math.min((height - 6) / rows, 8);
    this.text(theme.muted, "whole run", 20, height / 2, view.left - 28);
    this.box(theme.band, view.left, 0, view.right - view.left, height);
    for (let row = 0; row < rows; row++) {
      const { all } = lanes[Math.floor((row * lanes.length) / rows)].strips[0];
      this.spans(all, (height - rows * step + 1) / 2 + row * step, step - 1);
    }
    const from = view.x(chosen.start);
    const to = Math.max(view.x(chosen.start + chosen.length), from + 2);
    this.box(theme.veil, view.left, 0, from - view.left, height);
    this.box(theme.veil, to, 0, view.right - to, height);
    Object.assign(this.pen, {
      strokeStyle: chosen.length < view.length ? theme.accent : theme.line,
      lineWidth: 1,
    });
    this.pen.strokeRect(from, 0.5, to - from, height - 1);
  }
}
