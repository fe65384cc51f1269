// Sorts, filters and pages the table of sandboxes, and opens a sandbox's view.
// Only one page of rows is in the document at a time, which keeps it quick. Text is only ever set as text.
"use strict";
(() => {
  const pageSize = 50;
  const severity = { none: 0, workload: 1, infrastructure: 2 };
  const [table, search, show, count, previous, next, dialog, view] =
    ["rows", "search", "show", "count", "previous", "next", "dialog", "view"].map((id) => document.getElementById(id));
  const body = table.tBodies[0];
  const headings = [...table.tHead.rows[0].cells];
  const viewOf = (row) => document.getElementById("view-" + row.id);

  const rows = [...body.children].map((element) => {
    const { id, labels, numbers, summary } = element.dataset;
    const [name, fault, cause, , , , , image, command] = Array.from(element.children, (cell) => cell.textContent.trim());
    return {
      element, id, labels, summary, name, fault, cause, image, command,
      keys: [name, severity[fault], cause, ...numbers.split(" ").map(Number), image, command],
      tags: [...element.classList, fault + " " + cause],
      text: [name, id, fault, cause, image, command, labels].join(" ").toLowerCase(),
    };
  });
  let matching = rows;
  let first = 0;

  function draw() {
    const shown = matching.slice(first, first + pageSize);
    for (const row of shown) {
      row.element.hidden = false;
      row.element.classList.toggle("has-view", viewOf(row) !== null);
    }
    body.replaceChildren(...shown.map((row) => row.element));
    const number = (n) => n.toLocaleString("en");
    count.textContent = shown.length ? `${number(first + 1)}–${number(first + shown.length)} of ${number(matching.length)}` : "No sandbox matches";
    // A disabled button would lose the keyboard's focus.
    previous.ariaDisabled = String(first === 0);
    next.ariaDisabled = String(first + pageSize >= matching.length);
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    matching = rows.filter((row) => (!show.value || row.tags.includes(show.value)) && words.every((word) => row.text.includes(word)));
    first = 0;
    draw();
  }

  function sortBy(column) {
    const isText = typeof rows[0].keys[column] === "string";
    const was = headings[column].ariaSort;
    const ascending = was ? was === "descending" : isText;
    const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    rows.sort(({ keys: { [column]: a } }, { keys: { [column]: b } }) => (a === "") - (b === "") || (ascending ? compare(a, b) : compare(b, a)));
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[column].ariaSort = ascending ? "ascending" : "descending";
    filter();
  }

  function turn(button, by) {
    if (button.ariaDisabled === "false") {
      first += by;
      draw();
    }
  }

  function open(row) {
    view.replaceChildren((viewOf(row) ?? viewOf({ id: "other" })).content.cloneNode(true));
    if (!viewOf(row)) {
      const fields = { ...row, verdict: row.cause ? `${row.fault} · ${row.cause}` : "no fault", summary: row.summary ?? "No fault is on record" };
      view.querySelectorAll("[data-fill]").forEach((slot) => (slot.textContent = fields[slot.dataset.fill]));
      view.querySelectorAll(".badge, .lead").forEach((element) => element.classList.add(row.fault));
    }
    dialog.showModal();
    dialog.scrollTop = 0;
  }

  search.addEventListener("input", filter);
  show.addEventListener("change", filter);
  previous.addEventListener("click", () => turn(previous, -pageSize));
  next.addEventListener("click", () => turn(next, pageSize));
  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(column)));
  document.getElementById("close").addEventListener("click", () => dialog.close());
  body.addEventListener("click", ({ target }) => {
    if (target.matches("button")) open(rows.find((row) => row.element.contains(target)));
  });
  body.addEventListener("keydown", (event) => {
    const row = event.target.closest("tr");
    const other = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
    if (other) {
      event.preventDefault();
      other.querySelector("button").focus();
    }
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search && !dialog.open) {
      event.preventDefault();
      search.focus();
    }
  });
  for (const button of document.querySelectorAll("[data-show], [data-search]")) {
    button.addEventListener("click", () => {
      show.value = button.dataset.show ?? "";
      search.value = button.dataset.search ?? "";
      filter();
      search.focus({ preventScroll: true });
      document.getElementById("sandboxes").scrollIntoView();
    });
  }
  filter();
})();
