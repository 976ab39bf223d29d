// Numbers as text, and elements whose text stays text.

const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "\u00b5s"],
  [1, "ns"],
];
const unitFor = (ns) => UNITS.find(([size]) => ns >= size * 0.9995) ?? UNITS.at(-1);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const byId = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en");

function formatDuration(ns) {
  const [size, unit] = unitFor(ns);
  const value = ns / size;
  return `${value.toFixed(size === 1 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${unit}`;
}

/** A moment, in the unit that suits `scale`, with enough digits to tell it from one `step` later. */
function formatMoment(ns, step, scale = ns) {
  const [size, unit] = unitFor(scale);
  const digits = clamp(Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9), 0, 9);
  return `${(ns / size).toFixed(digits)} ${unit}`;
}

/** A counter's value: in full, or to three figures if `brief`. */
function formatValue(value, brief) {
  const size = Math.abs(value);
  const extreme = size >= 1e15 || (size > 0 && size < 1e-3);
  return value.toLocaleString("en", {
    notation: extreme ? "scientific" : brief ? "compact" : "standard",
    maximumSignificantDigits: brief ? 3 : Number.isInteger(value) ? 16 : 7,
  });
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
