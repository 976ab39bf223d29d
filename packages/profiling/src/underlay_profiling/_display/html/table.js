// Sorting, folding and filtering the tables that `tables.py` wrote.

/** Read a table's rows, which come depth first, into a tree. */
function readTree(table) {
  const root = { children: [] };
  const ancestors = [root];
  const nodes = Array.from(table.tBodies[0].rows, (row) => {
    ancestors.length = Number(row.dataset.depth) + 1;
    const parent = ancestors.at(-1);
    const name = row.querySelector(".name").textContent;
    const values = [name, ...[...row.cells].slice(1).map((cell) => Number(cell.dataset.value))];
    const node = { row, name, values, parent, children: [] };
    parent.children.push(node);
    ancestors.push(node);
    return node;
  });
  return { table, root, nodes, column: null, descending: true };
}

class Tables {
  /** `choose(path, processes)` gets a chosen row's path, and the processes that its column sums. */
  constructor(choose) {
    this.trees = Array.from(document.querySelectorAll("#tables table"), readTree);
    this.query = "";
    this.flat = false;
    for (const tree of this.trees) this.addControls(tree, choose);
    for (const id of ["tree", "flat"]) byId(id).onclick = () => this.setFlat(id === "flat");
  }

  addControls(tree, choose) {
    for (const cell of tree.table.tHead.rows[0].cells) {
      cell.replaceChildren(element("button", {}, cell.textContent));
      cell.onclick = () => this.sort(tree, cell.cellIndex);
    }
    for (const node of tree.nodes) {
      const { row } = node;
      const cell = row.cells[0].firstElementChild;
      const open = (column) => {
        const { processes } = tree.table.tHead.rows[0].cells[column].dataset;
        choose(Number(row.dataset.path), processes.split(" ").map(Number));
      };
      row.tabIndex = 0;
      row.onclick = (event) => open(event.target.closest("td")?.cellIndex ?? 0);
      row.onkeydown = (event) => {
        if (event.target !== row || !["Enter", " "].includes(event.key)) return;
        event.preventDefault();
        open(0);
      };
      if (node.parent.row)
        cell.append(element("span", { className: "within" }, `in ${node.parent.name}`));
      if (!node.children.length) continue;
      const fold = element("button", {
        className: "fold",
        ariaLabel: "Fold",
        ariaExpanded: "true",
      });
      fold.onclick = (event) => {
        event.stopPropagation();
        node.folded = !node.folded;
        fold.ariaExpanded = String(!node.folded);
        this.show(tree);
      };
      cell.prepend(fold);
    }
  }

  /** Sort `clicked`, and every table with the same columns. */
  sort(clicked, column) {
    const descending = clicked.column === column ? !clicked.descending : column > 0;
    for (const tree of this.trees) {
      if (tree.table.className !== clicked.table.className) continue;
      Object.assign(tree, { column, descending });
      for (const cell of tree.table.tHead.rows[0].cells) {
        cell.ariaSort = cell.cellIndex !== column ? null : descending ? "descending" : "ascending";
      }
      this.show(tree);
    }
  }

  setFlat(flat) {
    this.flat = flat;
    byId("tables").classList.toggle("flat", flat);
    byId("flat").ariaPressed = String(flat);
    byId("tree").ariaPressed = String(!flat);
    this.filter(this.query);
  }

  filter(query) {
    this.query = query;
    for (const tree of this.trees) this.show(tree);
  }

  show({ table, root, nodes, column, descending }) {
    const names = new Intl.Collator("en", { numeric: true });
    const order = column === 0 ? names.compare : (a, b) => a - b;
    const compare = (a, b) => order(a.values[column], b.values[column]) * (descending ? -1 : 1);
    const sorted = (list) => (column === null ? [...list] : [...list].sort(compare));
    const matches = parseQuery(this.query).name;
    for (const node of nodes) {
      node.wanted = node.found = matches(node.name) || (!this.flat && node.parent.found);
    }
    for (const node of [...nodes].reverse()) node.parent.wanted ||= node.wanted;

    const focused = document.activeElement; // Moving a row takes the focus from it.
    const rows = document.createDocumentFragment();
    const pending = sorted(this.flat ? nodes : root.children).reverse();
    while (pending.length) {
      const node = pending.pop();
      if (!(this.flat ? node.found : node.wanted)) continue;
      node.row.classList.toggle("context", !node.found);
      rows.append(node.row);
      if (this.flat || (node.folded && !this.query)) continue;
      for (const child of sorted(node.children).reverse()) pending.push(child);
    }
    table.tBodies[0].replaceChildren(rows);
    if (table.contains(focused)) focused.focus({ preventScroll: true });
    if (table.tFoot) table.tFoot.hidden = Boolean(this.query);
  }
}
