// Sorts and filters the suspects. Each is a <tbody>: its own row, then those of its neighbours.
const table = document.querySelector("#suspects");
const suspects = [...table.tBodies];
const headers = [...table.tHead.rows[0].cells];
const controls = document.querySelector(".controls");
const [search, change] = controls.elements;
const alphabet = new Intl.Collator(undefined, { numeric: true });

function sortBy(header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const cell = (suspect) => suspect.rows[0].cells[header.cellIndex];
  const compare = (a, b) =>
    !a.textContent - !b.textContent ||
    sign * (a.dataset.number - b.dataset.number || alphabet.compare(a.textContent, b.textContent));
  table.append(...[...suspects].sort((a, b) => compare(cell(a), cell(b))));
  headers.forEach((other) => other.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const suspect of suspects) {
    const text = [...suspect.rows[0].cells].map((cell) => cell.textContent).join("\n").toLowerCase();
    const chosen = !change.value || change.value === suspect.dataset.change;
    suspect.hidden = !(chosen && words.every((word) => text.includes(word)));
  }
  const shown = suspects.filter((suspect) => !suspect.hidden).length;
  controls.querySelector("output").value = `${shown} of ${suspects.length} shown`;
}

for (const header of headers.filter((one) => !one.matches(".picture"))) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  button.addEventListener("click", () => sortBy(header));
  header.append(button);
}
controls.addEventListener("input", filter);
controls.addEventListener("submit", (event) => event.preventDefault());
controls.hidden = false;
filter();
