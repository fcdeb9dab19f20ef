// The table of trials. Only one page of rows is in the document, and all text enters it as textContent.

const PAGE = 25;
const { columns, fixed, rows, failures, failureOf } = data.table;
const [RANK, TRIAL, STATUS] = [0, 1, 2];
const view = { column: RANK, direction: 1, first: 0, rows };
const byId = (id) => document.getElementById(id);
const table = byId("table");
const collator = new Intl.Collator("en", { numeric: true });

function rounded(value) {
  return typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(5)) : (value ?? "");
}

// Numbers come before text, and empty cells last in either direction.
function compare(a, b) {
  if (a === null || b === null) return (a === null) - (b === null);
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return view.direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function select() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (row) => {
    row.text ??= row.map(rounded).join(" ").toLowerCase();
    return words.every((word) => row.text.includes(word));
  };
  view.rows = (words.length ? rows.filter(matches) : [...rows]).sort((a, b) => compare(a[view.column], b[view.column]));
  turnTo(0);
}

function toggleDetail(line, row) {
  if (line.nextSibling?.className === "detail") return line.nextSibling.remove();
  const detail = table.tBodies[0].insertRow(line.sectionRowIndex + 1);
  const values = row.flatMap((value, i) => (i >= fixed && value !== null ? [`${columns[i]} = ${value}`] : []));
  const failure = failures[failureOf[row[TRIAL]]];
  detail.className = "detail";
  Object.assign(detail.insertCell(), { colSpan: columns.length, textContent: [...values, ...(failure ? ["", failure] : [])].join("\n") });
}

function turnTo(first) {
  const last = Math.min(first + PAGE, view.rows.length);
  view.first = first;
  table.tBodies[0].replaceChildren();
  for (const row of view.rows.slice(first, last)) {
    const line = table.tBodies[0].insertRow();
    for (const value of row) line.insertCell().textContent = rounded(value);
    line.className = row[RANK] === 1 ? "best" : row[STATUS].startsWith("failed") ? "failed" : "";
    line.tabIndex = 0;
    line.onclick = () => toggleDetail(line, row);
    line.onkeydown = (event) => event.key === "Enter" && toggleDetail(line, row);
  }
  [...table.tHead.rows[0].cells].forEach((cell, i) => {
    cell.ariaSort = i !== view.column ? null : view.direction > 0 ? "ascending" : "descending";
  });
  byId("count").textContent = last ? `${first + 1}–${last} of ${view.rows.length.toLocaleString("en")}` : "No trials";
  byId("previous").disabled = first === 0;
  byId("next").disabled = last === view.rows.length;
}

const heading = table.tHead.insertRow();
columns.forEach((name, i) => {
  const cell = heading.appendChild(document.createElement("th"));
  cell.appendChild(document.createElement("button")).textContent = name;
  cell.onclick = () => {
    view.direction = view.column === i ? -view.direction : 1;
    view.column = i;
    select();
  };
});
byId("filter").oninput = select;
byId("previous").onclick = () => turnTo(view.first - PAGE);
byId("next").onclick = () => turnTo(view.first + PAGE);
turnTo(0);
