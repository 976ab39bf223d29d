// The timeline's state, and how the pointer changes it.

/** Call `move(event, dx, dy, first)` while `canvas` is dragged, and `click` if it is only pressed. */
function onDrag(canvas, move, click) {
  let [first, last, dragged] = [null, null, false];
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    [first, last, dragged] = [{ x: event.offsetX, y: event.offsetY }, event, false];
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!first || !event.isPrimary) return;
    dragged ||= Math.hypot(event.offsetX - first.x, event.offsetY - first.y) > 3;
    if (!dragged) return;
    move(event, event.clientX - last.clientX, event.clientY - last.clientY, first);
    last = event;
  });
  canvas.addEventListener("pointerup", (event) => first && !dragged && click?.(event));
  canvas.addEventListener("lostpointercapture", () => (first = null));
}

class Timeline {
  constructor(data) {
    this.data = data;
    this.scroller = byId("scroller");
    this.tracks = new Tracks(data, parseFloat(getComputedStyle(this.scroller).maxHeight));
    this.view = new View(data.end);
    this.whole = new View(data.end);
    this.painter = new Painter(data);
    this.watchLanes();
    this.watchOverview();
    this.scroller.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
    this.draw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { view, whole, painter, scroller } = this;
    byId("extent").style.height = `${this.tracks.height}px`;
    const { clientWidth: width, clientHeight: height } = scroller;
    view.left = whole.left = Math.round(Math.min(160, width / 4));
    view.right = whole.right = Math.max(width - 10, view.left + 1);
    painter.begin(byId("overview"), whole, width, 30);
    painter.overview(view, 30);
    painter.begin(byId("ruler"), view, width, 24);
    painter.ruler(24);
    painter.begin(byId("lanes"), view, width, height);
    painter.tracks(this.tracks, scroller.scrollTop, height, [this.hovered, this.selected]);
    const moment = (time) => formatMoment(time, view.length / 100, view.start + view.length);
    const length = view.start > 0 ? ` (${formatDuration(view.length)})` : "";
    byId("range").value = `${moment(view.start)} to ${moment(view.start + view.length)}${length}`;
  }

  /** Change the view by `change`, and draw the result. */
  move(change) {
    change(this.view);
    this.hovered = undefined;
    showTooltip(null);
    this.redraw();
  }

  select(span) {
    this.selected = span;
    fill(byId("selection"), span === undefined ? null : spanFacts(this.data, span));
    this.redraw();
  }

  /** Select `span`, and bring it to the middle, where it fills `share` of the width. */
  focus(span, share = 0.5) {
    const { data, scroller } = this;
    const track = this.tracks.reveal(laneOf(data, span));
    const duration = data.duration[span];
    this.move((view) => view.show(data.start[span] + duration / 2, duration / share, 0.5));
    this.select(span);
    this.draw();
    const y = track.top + data.depth[span] * LEVEL;
    if (y < scroller.scrollTop || y + 2 * LEVEL > scroller.scrollTop + scroller.clientHeight) {
      scroller.scrollTop = y - scroller.clientHeight / 2;
    }
  }

  under({ offsetX: x, offsetY }) {
    const { view } = this;
    const y = offsetY + this.scroller.scrollTop;
    const [track] = this.tracks.between(y, y);
    const label = x < view.left || (track?.process && !track.folded);
    const inset = track?.process ? PADDING / 2 : PADDING;
    const level = track && Math.floor((y - track.top - inset) / levelHeight(track));
    const strips = !label && level < track?.levels ? track.lane.strips[level] : null;
    const [time, slack] = [view.time(x), 2 * view.perPixel];
    return { track, label, span: strips?.found?.at(time, slack) ?? strips?.all.at(time, slack) };
  }

  hover(event) {
    if (event.buttons) return;
    const { data, view } = this;
    const { track, label, span } = this.under(event);
    let content = null;
    if (span !== undefined) content = spanFacts(data, span);
    else if (track?.process)
      content = event.offsetX < view.left ? processFacts(track.process) : null;
    else if (track && label) content = facts((track.lane ?? track.counter).name, []);
    else if (track?.counter)
      content = counterFacts(track.counter, view.time(event.offsetX), view.perPixel);
    showTooltip(content, event);
    event.target.style.cursor = label || span !== undefined ? "pointer" : "grab";
    if (span !== this.hovered) this.redraw();
    this.hovered = span;
  }

  click(event) {
    const { track, label, span } = this.under(event);
    if (!label) return this.select(span);
    if (track) track.folded = !track.folded;
    this.tracks.arrange();
    this.redraw();
  }

  wheel(event) {
    if (event.offsetX < this.view.left) return; // Over the labels, the wheel scrolls.
    event.preventDefault();
    const [dx, dy] = [event.deltaX, event.deltaY].map(
      (delta) => delta * (event.deltaMode ? 30 : 1),
    );
    const rate = event.ctrlKey && Math.abs(dy) < 50 ? 0.015 : 0.003; // A pinch has the control key.
    if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) this.move((view) => view.pan(dx || dy));
    else this.move((view) => view.zoom(Math.exp(-dy * rate), event.offsetX));
  }

  watchLanes() {
    const [lanes, ruler] = [byId("lanes"), byId("ruler")];
    const pan = (event, dx, dy) => {
      this.move((view) => view.pan(-dx));
      if (event.pointerType !== "touch") this.scroller.scrollTop -= dy; // A finger scrolls by itself.
    };
    onDrag(lanes, pan, (event) => this.click(event));
    onDrag(ruler, pan);
    lanes.addEventListener("pointermove", (event) => this.hover(event));
    lanes.addEventListener("dblclick", (event) => {
      const { span } = this.under(event);
      if (span !== undefined) this.focus(span, 0.94);
    });
    ruler.addEventListener("pointermove", (event) => {
      showTooltip(markerFacts(this.data, this.view.time(event.offsetX), this.view.perPixel), event);
    });
    for (const canvas of [lanes, ruler]) {
      canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
      canvas.addEventListener("pointerleave", () => this.move(() => {}));
    }
  }

  watchOverview() {
    const time = (x) => clamp(this.whole.time(x), 0, this.data.end);
    const choose = (event, _dx, _dy, first) => {
      const [a, b] = [time(first.x), time(event.offsetX)];
      this.move((view) => view.show(Math.min(a, b), Math.abs(a - b)));
    };
    const centre = (event) => this.move((view) => view.show(time(event.offsetX), view.length, 0.5));
    onDrag(byId("overview"), choose, centre);
  }
}
