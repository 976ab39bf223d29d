// The flame graph: each box is as wide as the time sampled in it, and stands below its caller.

const BOX_HEIGHT = 20;
const NARROWEST_BOX = 0.002;

/** Merge the stacks into a tree. Unless `libraries`, a library shows only its innermost call. */
function flameTree({ boxes, stacks }, libraries) {
  const root = { box: ["process", "all", ""], time: 0, children: new Map() };
  for (const [stack, time] of stacks) {
    let node = root;
    root.time += time;
    for (const [place, id] of stack.entries()) {
      if (!libraries && boxes[id][0] === "library" && place < stack.length - 1) continue;
      if (!node.children.has(id)) {
        node.children.set(id, { box: boxes[id], time: 0, children: new Map(), parent: node });
      }
      node = node.children.get(id);
      node.time += time;
    }
  }
  return root;
}

function watchFlame(data) {
  const [area, toggle] = [byId("flame"), byId("libraries")];
  byId("samples").hidden = !data.flame.stacks.length;

  function draw(chosen, focus) {
    const buttons = [];
    let deepest = 0;
    const add = (node, depth, left, width) => {
      const [kind, label, file] = node.box;
      const color = kind === "span" && data.colors[data.names.indexOf(label)];
      const className = kind === "span" && !color ? "idle" : kind;
      const button = element("button", { className, onclick: () => draw(node, true) }, label);
      const [hue, shade] = color || [0, 0];
      button.style.cssText = `top:${depth * BOX_HEIGHT}px;left:${left * 100}%;width:${width * 100}%;
        --hue:${hue};--shade:${shade}`;
      const share = node.parent && `${((node.time / node.parent.time) * 100).toFixed(1)}%`;
      const details = [
        ["time", formatDuration(node.time)],
        ["of its caller", share],
        ["file", file || undefined],
      ];
      button.onpointermove = (event) => showTooltip(facts(label, details), event);
      button.onpointerleave = () => showTooltip(null);
      if (width < 0.02) button.tabIndex = -1;
      deepest = Math.max(deepest, depth);
      buttons.push((node.button = button));
    };
    const ancestors = [];
    for (let node = chosen.parent; node; node = node.parent) ancestors.unshift(node);
    ancestors.forEach((node, depth) => add(node, depth, 0, 1));
    const descend = (node, depth, left) => {
      if (node.time < chosen.time * NARROWEST_BOX) return;
      add(node, depth, left, node.time / chosen.time);
      for (const child of [...node.children.values()].sort((a, b) => b.time - a.time)) {
        descend(child, depth + 1, left);
        left += child.time / chosen.time;
      }
    };
    descend(chosen, ancestors.length, 0);
    area.style.height = `${(deepest + 1) * BOX_HEIGHT}px`;
    area.replaceChildren(...buttons);
    showTooltip(null);
    if (focus) chosen.button.focus({ preventScroll: true });
  }

  toggle.onclick = () => {
    toggle.ariaPressed = String(toggle.ariaPressed !== "true");
    draw(flameTree(data.flame, toggle.ariaPressed === "true"));
  };
  draw(flameTree(data.flame, false));
}
