// Joins the parts: the theme, search, and the keyboard.

function watchTheme(changed) {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const set = (dark) => (root.dataset.theme = dark ? "dark" : "light");
  // A browser may refuse storage to a local file. The choice then lasts as long as the page.
  const stored = (action) => {
    try {
      return action(localStorage, "underlay-profile-theme");
    } catch {
      return null;
    }
  };
  const chosen = stored((storage, key) => storage.getItem(key));
  set(chosen ? chosen === "dark" : system.matches);
  system.onchange = () => {
    stored((storage, key) => storage.removeItem(key));
    changed(set(system.matches));
  };
  byId("theme").onclick = () => {
    changed(set(root.dataset.theme !== "dark"));
    stored((storage, key) => storage.setItem(key, root.dataset.theme));
  };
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
    const byName = !found.length || data.names.some(parseQuery(query).name);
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
    arrowleft: pan(-80),
    d: pan(80),
    arrowright: pan(80),
    0: fit,
    "/": () => byId("search").select(),
    escape: () => {
      const search = byId("search");
      search.value = "";
      search.oninput();
      search.blur();
      showTooltip(null);
      timeline.select(undefined);
    },
  };
  byId("zoom-in").onclick = zoom(2);
  byId("zoom-out").onclick = zoom(0.5);
  byId("fit").onclick = fit;
  document.onkeydown = (event) => {
    const key = event.key.toLowerCase();
    const typing = event.target === byId("search") && key !== "escape";
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !keys[key]) return;
    event.preventDefault();
    keys[key]();
  };
}

/** The longest span at a table's row, among those of `processes`. */
function slowestAt(data, row, processes) {
  let best;
  for (const lane of data.lanes.filter((each) => processes.includes(each.process))) {
    const { rows } = data.processes[lane.process];
    for (let span = lane.first; span < lane.stop; span++) {
      if (rows[data.path[span]] === row && !(data.duration[span] <= data.duration[best])) best = span;
    }
  }
  return best;
}

/** Show `message`, which by default is the page's own: that the file is cut short. */
function fail(message = byId("trouble").textContent) {
  Object.assign(byId("trouble"), { className: "note known", textContent: message });
  if (byId("timeline")) byId("timeline").hidden = true;
  document.body.ariaBusy = "false";
}

async function main() {
  let timeline;
  watchTheme(() => {
    timeline?.painter.readTheme();
    timeline?.redraw();
  });
  if (!byId("end")) return fail();
  byId("range").value = "Loading\u2026";
  const data = await loadData();
  timeline = new Timeline(data);
  byId("timeline").hidden = !timeline.tracks.height && !data.markers.length;
  const tables = new Tables((row, processes) => {
    const span = slowestAt(data, row, processes);
    if (span === undefined) return;
    timeline.focus(span);
    byId("timeline").scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  watchSearch(data, timeline, tables);
  watchKeys(timeline);
  watchFlame(data);
  document.body.ariaBusy = "false";
}

main().catch((error) => fail(`The timeline cannot be shown: the file is damaged or the browser too old (${error}).`));
