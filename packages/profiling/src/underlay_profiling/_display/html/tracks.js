// The geometry of the timeline: which track is at which height, and which time at which pixel.

const HEADING = 24,
  LEVEL = 18,
  PADDING = 4,
  PLOT = 48;
const SHORTEST_VIEW = 100;

/** The height of one level of a track. A folded process squeezes its first lane into its heading. */
const levelHeight = (track) => (track.process ? (HEADING - PADDING) / track.levels : LEVEL);

/** The tracks from top to bottom: each process, then its lanes and its counters. */
class Tracks {
  constructor(data, room) {
    this.groups = data.processes.map((process) => ({ kind: "process", process, members: [] }));
    for (const lane of data.lanes) this.groups[lane.process].members.push({ kind: "lane", lane });
    for (const counter of data.counters) {
      this.groups[counter.process].members.push({ kind: "counter", counter });
    }
    this.groups = this.groups.filter((group) => group.members.length);
    for (const group of this.groups) {
      const { worker, rank } = group.process;
      const leads = ({ process }) => !process.worker && process.rank === rank;
      group.leader = worker && rank !== null ? this.groups.find(leads) : undefined;
      group.lane = group.members[0].lane;
      group.levels = Math.min(group.lane?.levels ?? 0, 4);
    }
    this.arrange();
    // Rather than show only some processes, fold each into one row: the workers, and then all.
    const many = this.groups.filter((group) => !group.process.worker).length > 2;
    for (const wanted of [(group) => group.process.worker, () => many]) {
      if (this.height > room) for (const group of this.groups.filter(wanted)) group.folded = true;
      this.arrange();
    }
  }

  arrange() {
    this.shown = this.groups
      .filter((group) => !group.leader?.folded)
      .flatMap((group) => [group, ...(group.folded ? [] : group.members)]);
    this.height = 0;
    for (const track of this.shown) {
      track.top = this.height;
      if (track.kind === "lane") {
        track.levels = track.folded ? 1 : track.lane.levels;
        track.height = track.levels * LEVEL + 2 * PADDING;
      } else {
        track.height = track.kind === "process" ? HEADING : PLOT;
      }
      this.height += track.height;
    }
  }

  between(top, bottom) {
    const { shown } = this;
    const first = bisect(0, shown.length, (i) => shown[i].top + shown[i].height > top);
    const stop = bisect(first, shown.length, (i) => shown[i].top > bottom);
    return shown.slice(first, stop);
  }

  /** Unfold whatever hides `lane`, and return its track. */
  reveal(lane) {
    const group = this.groups.find((each) => each.members.some((track) => track.lane === lane));
    const track = group.members.find((each) => each.lane === lane);
    group.folded = track.folded = false;
    if (group.leader) group.leader.folded = false;
    this.arrange();
    return track;
  }
}

/** A stretch of time, laid between the labels and the right edge. */
class View {
  constructor(end) {
    this.end = this.length = end;
    this.start = this.left = 0;
    this.right = 1;
  }

  get perPixel() {
    return this.length / (this.right - this.left);
  }

  x(time) {
    return this.left + (time - this.start) / this.perPixel;
  }

  time(x) {
    return this.start + (x - this.left) * this.perPixel;
  }

  /** Show `length`, with `time` at `share` of the way across, as far as the run allows. */
  show(time, length, share = 0) {
    this.length = clamp(length, SHORTEST_VIEW, this.end);
    this.start = clamp(time - this.length * share, 0, this.end - this.length);
  }

  zoom(factor, x = (this.left + this.right) / 2) {
    this.show(this.time(x), this.length / factor, (x - this.left) / (this.right - this.left));
  }

  pan(pixels) {
    this.show(this.start + pixels * this.perPixel, this.length);
  }

  /** Round times, far enough apart to label. */
  ticks() {
    const least = Math.max(this.perPixel * (this.length * 1e4 < this.start ? 130 : 80), 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    const times = [];
    for (let i = Math.ceil(this.start / step); i * step <= this.start + this.length; i++) {
      times.push(i * step);
    }
    return { step, times };
  }
}
