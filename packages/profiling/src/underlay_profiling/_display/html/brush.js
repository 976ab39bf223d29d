// The strokes of the picture: boxes, text, spans and markers, in the colours of the theme.

class Brush {
  constructor(data) {
    this.data = data;
    this.readTheme();
  }

  readTheme() {
    const style = getComputedStyle(document.body);
    const read = (name) => style.getPropertyValue(`--${name}`).trim();
    const names = ["card", "band", "line", "grid", "text", "muted", "accent", "error", "veil"];
    this.theme = Object.fromEntries(names.map((name) => [name, read(name)]));
    this.theme.label = read("span-text");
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
    const {
      view,
      data: { start, duration },
    } = this;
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
      const used = this.text(
        this.theme.label,
        data.names[data.name[span]],
        x + 5,
        middle,
        width - 9,
        true,
      );
      if (width - used < 70) return;
      pen.globalAlpha = alpha * 0.65;
      this.text(this.theme.label, formatDuration(data.duration[span]), x + used + 11, middle, 60);
    });
    pen.globalAlpha = 1;
  }

  /** Call `draw(marker, x, color)` for the markers in view, one to a pixel. */
  markers(draw) {
    const {
      view,
      data: { markers },
    } = this;
    const after = (time, from) => bisect(from, markers.length, (i) => markers[i].time >= time);
    for (let i = after(view.start, 0); i < markers.length;) {
      const marker = markers[i];
      const x = Math.floor(view.x(marker.time));
      if (x > view.right) break;
      draw(marker, x, CSS.supports("color", marker.color) ? marker.color : this.theme.muted);
      i = after(view.time(x + 1), i + 1);
    }
  }
}
