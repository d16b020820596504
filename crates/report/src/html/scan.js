"use strict";
// Only a page of rows is in the document at once, so that thousands stay quick to sort and filter.
const PAGE = 200;
const LEVELS = 200;
const table = document.getElementById("containers");
const body = table.tBodies[0];
const [filter, count, more] = ["filter", "count", "more"].map((id) => document.getElementById(id));
const rows = [...body.rows].map((row) => ({
  row,
  text: [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase(),
}));
let shown = PAGE;

function show() {
  const words = filter.value.toLowerCase().split(/\s+/);
  const found = rows.filter((it) => words.every((word) => it.text.includes(word)));
  body.replaceChildren(...found.slice(0, shown).map((it) => it.row));
  count.textContent = `${Math.min(shown, found.length)} of ${found.length} shown`;
  more.hidden = found.length <= shown;
}

function sort(heading) {
  const key = ({ row }) => {
    const cell = row.cells[heading.cellIndex];
    return "key" in cell.dataset ? Number(cell.dataset.key) : cell.textContent;
  };
  // Numbers start with the largest, and names with the first.
  const first = typeof key(rows[0]) === "number" ? "descending" : "ascending";
  const other = { ascending: "descending", descending: "ascending" };
  const order = other[heading.getAttribute("aria-sort")] ?? first;
  for (const it of heading.parentNode.cells) it.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);
  const sign = order === "ascending" ? 1 : -1;
  const keys = new Map(rows.map((it) => [it, key(it)]));
  rows.sort((a, b) => sign * ((keys.get(a) > keys.get(b)) - (keys.get(a) < keys.get(b))));
  show();
}

function add(parent, name, attributes = {}, text = "") {
  const namespace = name === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = parent.appendChild(document.createElementNS(namespace, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

function draw(parent, title, data, days, format) {
  const numbers = (text) => text.split(",").map((it) => (it === "" ? null : Number(it)));
  const [[peak], sizes, levels] = data.split(";").map(numbers);
  // A limit far above the rest would flatten the chart, so it is only named.
  const most = Math.max(peak, sizes[0], sizes[2]) || 1;
  const top = 1.08 * Math.max(most, ...sizes.filter((it) => it <= 2 * most));
  const y = (value) => (150 - (140 * value) / top).toFixed(1);
  const figure = add(parent, "figure");
  const caption = add(figure, "figcaption", {}, `${title} `);
  add(caption, "span", { class: "key c8" }, `Peak ${format(peak)}`);
  const svg = add(figure, "svg", { viewBox: "0 0 500 172", role: "img", "aria-label": title });
  add(svg, "line", { class: "rule", x1: 0, x2: 500, y1: 150, y2: 150 });
  add(svg, "text", { x: 0, y: 167 }, `${Number(days).toFixed(1)} days earlier`);
  add(svg, "text", { x: 500, y: 167, "text-anchor": "end" }, "End");
  const point = (level, at) => {
    if (level === null) return "";
    const place = `${((500 * (at + 0.5)) / levels.length).toFixed(1)},${y((peak * level) / LEVELS)}`;
    return (levels[at - 1] ?? null) === null ? `M${place}h1` : `L${place}`;
  };
  add(svg, "path", { class: "line c8", d: levels.map(point).join("") });
  for (const [at, name, colour] of [[0, "Today", "c1"], [2, "Advised", "c0"]]) {
    const [request, limit] = sizes.slice(at);
    const parts = [request && format(request), limit && `limit ${format(limit)}`].filter(Boolean);
    if (parts.length) add(caption, "span", { class: `key ${colour}` }, `${name} ${parts.join(", ")}`);
    for (const [size, dashes] of [[request, "none"], [limit, "5 4"]]) {
      const line = { class: `line ${colour}`, d: `M0,${y(size)}h500`, "stroke-dasharray": dashes };
      if (size && size <= top) add(svg, "path", line);
    }
  }
}

function toggle(row) {
  if (!row?.dataset.cpu) return;
  if (row.nextElementSibling?.className === "history") return row.nextElementSibling.remove();
  const detail = body.insertRow(row.sectionRowIndex + 1);
  detail.className = "history";
  const cell = add(detail, "td", { colspan: row.cells.length });
  add(cell, "p", {}, row.title);
  const grid = add(cell, "div", { class: "grid" });
  draw(grid, "CPU", row.dataset.cpu, row.dataset.days, (it) => `${Math.round(1000 * it)}m`);
  draw(grid, "Memory", row.dataset.memory, row.dataset.days, (it) => `${Math.ceil(it)}Mi`);
}

filter.addEventListener("input", () => ((shown = PAGE), show()));
more.addEventListener("click", () => ((shown += 5 * PAGE), show()));
table.tHead.addEventListener("click", (event) => rows.length && sort(event.target.closest("th")));
body.addEventListener("click", (event) => toggle(event.target.closest("tr")));
body.addEventListener("keydown", (event) => event.key === "Enter" && toggle(event.target));
show();
toggle(body.rows[0]);
