// Joins the parts: the theme, search, and the keyboard.

function watchTheme(changed) {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const set = (dark) => (root.dataset.theme = dark ? "dark" : "light");
  set(system.matches);
  system.onchange = () => changed(set(system.matches));
  byId("theme").onclick = () => changed(set(root.dataset.theme !== "dark"));
}

function watchSearch(data, timeline, tables) {
  const input = byId("search");
  let [found, place] = [[], null];
  input.oninput = () => {
    const query = input.value.trim().toLowerCase();
    [found, place] = [findSpans(data, query), null];
    const count = found.length === 1 ? "1 span" : `${formatCount(found.length)} spans`;
    byId("found").value = query && (found.length ? `${count}, Enter for the slowest` : "no span");
    // A search by argument matches no row, and must not empty the tables.
    const byName = !found.length || data.names.some((name) => name.toLowerCase().includes(query));
    tables.filter(byName ? query : "");
    timeline.redraw();
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || !found.length) return;
    if (place === null) found.sort((a, b) => data.duration[b] - data.duration[a]);
    place = place === null ? 0 : (place + (event.shiftKey ? -1 : 1) + found.length) % found.length;
    byId("found").value =
      `${formatCount(place + 1)} of ${formatCount(found.length)}, slowest first`;
    timeline.focus(found[place]);
  };
  input.oninput(); // The browser may have kept the text, or the user begun to type.
}

function watchKeys(timeline) {
  const zoom = (factor) => () => timeline.move((view) => view.zoom(factor));
  const pan = (pixels) => () => timeline.move((view) => view.pan(pixels));
  const fit = () => timeline.move((view) => view.show(0, view.end));
  const keys = {
    w: zoom(1.5),
    "+": zoom(1.5),
    "=": zoom(1.5),
    s: zoom(1 / 1.5),
    "-": zoom(1 / 1.5),
    a: pan(-80),
    ArrowLeft: pan(-80),
    d: pan(80),
    ArrowRight: pan(80),
    0: fit,
    "/": () => byId("search").select(),
    Escape: () => timeline.select(undefined),
  };
  byId("zoom-in").onclick = zoom(2);
  byId("zoom-out").onclick = zoom(0.5);
  byId("fit").onclick = fit;
  document.onkeydown = (event) => {
    const typing =
      event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey;
    if (typing || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  };
}

/** The longest span at a table's row: of its name and parent's name if any is, else of its name. */
function slowestAt(data, node, pids) {
  const name = data.names.indexOf(node.name);
  const best = [undefined, undefined];
  for (const lane of data.lanes.filter((each) => pids.includes(data.processes[each.process].pid))) {
    for (let span = lane.first; span < lane.stop; span++) {
      if (data.name[span] !== name || data.duration[span] <= data.duration[best[0]]) continue;
      // The span around a task's or a device's span may be in another lane.
      const kind = data.names[data.name[parentOf(data, span)]] === node.parent.name ? 0 : 1;
      if (!(data.duration[span] <= data.duration[best[kind]])) best[kind] = span;
    }
  }
  return best[0] ?? best[1];
}

async function main() {
  let timeline;
  watchTheme(() => {
    timeline?.painter.readTheme();
    timeline?.redraw();
  });
  const data = await loadData();
  timeline = new Timeline(data);
  byId("timeline").hidden = !timeline.tracks.height && !data.markers.length;
  const tables = new Tables((node, pids) => {
    const span = slowestAt(data, node, pids);
    if (span === undefined) return;
    timeline.focus(span);
    byId("timeline").scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  watchSearch(data, timeline, tables);
  watchKeys(timeline);
  document.body.ariaBusy = "false";
}

main().catch((error) => {
  byId("range").value =
    `It cannot be shown: the file is cut short or the browser too old (${error}).`;
  throw error;
});
