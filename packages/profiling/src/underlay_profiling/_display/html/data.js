// Unpacks what `page.py` wrote, and indexes it so that drawing costs by the pixel, not the span.

/** The first index from `low` at which `reached` holds, given that it holds from there on. */
function bisect(low, high, reached) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function readColumn(planes, count, size) {
  const column = size === 8 ? new Float64Array(count) : new Uint32Array(count);
  for (let byte = 0; byte < size; byte++) {
    const plane = planes.subarray(byte * count);
    const weight = 256 ** byte;
    for (let i = 0; i < count; i++) column[i] += plane[i] * weight;
  }
  return column;
}

/** Spans that do not overlap, in order of time, with the time that they cover up to each. */
class Strip {
  constructor(data, spans) {
    this.data = data;
    this.spans = spans;
    this.covered = new Float64Array(spans.length + 1);
    spans.forEach((span, i) => (this.covered[i + 1] = this.covered[i] + data.duration[span]));
  }

  /** The place of the first span that ends at `time` or later. */
  seek(time, from = 0) {
    const { spans } = this;
    const { start, duration } = this.data;
    return bisect(from, spans.length, (i) => start[spans[i]] + duration[spans[i]] >= time);
  }

  /** The span at `time`, or else the nearest within `slack`. */
  at(time, slack) {
    const { start, duration } = this.data;
    const place = this.seek(time);
    const distance = (span) => Math.max(start[span] - time, time - start[span] - duration[span]);
    return [this.spans[place], this.spans[place - 1]]
      .filter((span) => span !== undefined && distance(span) <= slack)
      .sort((a, b) => distance(a) - distance(b))[0];
  }

  where(wanted) {
    return new Strip(this.data, this.spans.filter(wanted));
  }
}

function stripsOf(data, lane) {
  const levels = Array.from({ length: lane.levels }, () => []);
  for (let span = lane.first; span < lane.stop; span++) levels[data.depth[span]].push(span);
  return levels.map((spans) => {
    const all = new Strip(data, Uint32Array.from(spans));
    return { all, failed: all.where((span) => data.failed[span]), found: null };
  });
}

async function loadData() {
  const bytes = await inflate(byId("payload").textContent);
  let offset = bytes.indexOf(10) + 1;
  const data = JSON.parse(new TextDecoder().decode(bytes.subarray(0, offset)));
  for (const [name, size] of data.columns) {
    data[name] = readColumn(bytes.subarray(offset), data.count, size);
    offset += data.count * size;
  }
  data.end = Math.max(data.end, 1000);
  data.lanes = data.lanes.filter((lane) => lane.stop > lane.first);
  for (const lane of data.lanes) lane.strips = stripsOf(data, lane);
  for (const counter of data.counters) {
    counter.values = Float64Array.from(counter.values, Number);
    const finite = counter.values.filter(Number.isFinite);
    counter.low = finite.reduce((a, b) => Math.min(a, b), Infinity);
    counter.high = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  }
  return data;
}

const laneOf = (data, span) =>
  data.lanes[bisect(0, data.lanes.length, (i) => data.lanes[i].stop > span)];

/** The span around `span` in its lane, if there is one. */
function parentOf(data, span) {
  const above = laneOf(data, span).strips[data.depth[span] - 1]?.all.spans;
  return above?.[bisect(0, above.length, (i) => above[i] > span) - 1];
}

/** Tests for a name and for an argument. `key=value` and a "quoted name" must match whole. */
function parseQuery(query) {
  const [, quoted] = /^"(.*)"$/s.exec(query) ?? [];
  const equals = (wanted) => (text) => text.toLowerCase() === wanted;
  if (quoted !== undefined) return { name: equals(quoted), argument: equals(quoted) };
  const holds = (text) => text.toLowerCase().includes(query);
  const begins = (text) => text.toLowerCase().startsWith(query.replace(/\*$/, ""));
  const argument = !query.includes("=") ? holds : /[=*]$/.test(query) ? begins : equals(query);
  return { name: holds, argument };
}

/** Mark the spans that match `query`, and those inside them, and return the matches. */
function findSpans(data, query) {
  const { name, argument } = parseQuery(query);
  const names = data.names.map(name);
  const found = [];
  const lit = new Uint8Array(data.count);
  for (const lane of data.lanes) {
    // A lane's spans come in order of starting, so a match's children follow it.
    for (let span = lane.first, depth = Infinity; query && span < lane.stop; span++) {
      if (data.depth[span] <= depth) depth = Infinity;
      if (names[data.name[span]] || data.args[span]?.some(argument)) {
        found.push(span);
        depth = Math.min(depth, data.depth[span]);
      }
      lit[span] = depth !== Infinity;
    }
    for (const strip of lane.strips) strip.found = query ? strip.all.where((span) => lit[span]) : null;
  }
  return found;
}
