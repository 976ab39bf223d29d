// What is said about the thing under the pointer, and about the selected span.

function facts(title, pairs) {
  const list = pairs
    .filter(([, value]) => value !== undefined)
    .flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value.slice(0, 500))]);
  return [element("b", {}, title.slice(0, 500)), element("dl", {}, ...list)];
}

function spanFacts(data, span) {
  const [lane, parent] = [laneOf(data, span), parentOf(data, span)];
  const duration = data.duration[span];
  return facts(data.names[data.name[span]], [
    ["ended", data.failed[span] ? "with an exception" : undefined],
    ["duration", formatDuration(duration)],
    ["self", formatDuration(data.self_time[span])],
    ["start", formatMoment(data.start[span], duration / 100)],
    ["inside", data.names[data.name[parent]]],
    [lane.kind, `${lane.name} of ${data.processes[lane.process].label}`],
    ...(data.args[span] ?? []).map((pair) => pair.split(/=(.*)/s, 2)),
  ]);
}

function counterFacts({ name, times, values }, time, perPixel) {
  const i = bisect(0, times.length, (n) => times[n] > time + 2 * perPixel) - 1;
  if (i < 0) return null;
  return facts(name, [
    ["value", formatValue(values[i])],
    ["since", formatMoment(times[i], perPixel)],
  ]);
}

function markerFacts(data, time, perPixel) {
  const { markers } = data;
  const marker = markers[bisect(0, markers.length, (i) => markers[i].time >= time - 5 * perPixel)];
  if (!marker || marker.time > time + 5 * perPixel) return null;
  return facts(marker.name, [
    ["at", formatMoment(marker.time, perPixel)],
    ["process", data.processes[marker.process].label],
  ]);
}

const processFacts = ({ label, pid, host }) =>
  facts(label, [
    ["pid", String(pid)],
    ["host", host],
  ]);

function fill(box, content) {
  box.hidden = !content;
  box.replaceChildren(...(content ?? []));
}

/** Show `content` beside the pointer and inside the window, or hide the tooltip if there is none. */
function showTooltip(content, event) {
  const tooltip = byId("tooltip");
  fill(tooltip, content);
  if (!content) return;
  Object.assign(tooltip.style, { left: 0, top: 0 });
  const beside = (at, size, room) =>
    `${Math.max(at + 14 + size < room ? at + 14 : at - 10 - size, 0)}px`;
  Object.assign(tooltip.style, {
    left: beside(event.clientX, tooltip.offsetWidth, innerWidth),
    top: beside(event.clientY, tooltip.offsetHeight, innerHeight),
  });
}
