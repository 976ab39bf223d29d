// The parts of the picture: lanes, plots, the ruler and the overview.

class Painter extends Brush {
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
    const {
      theme,
      view,
      data: { lanes },
    } = this;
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
