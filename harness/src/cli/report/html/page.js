// Search and filters. A row is shown if it meets the search, a chosen status and the chosen cell.
"use strict";

const search = document.getElementById("search");
const cellButton = document.getElementById("cell");
const statusButtons = [...document.querySelectorAll("#filters [data-status]")];
const rows = [...document.querySelectorAll(".case")];

// Each row's text in lower case, made at the first search so that the page opens at once.
const texts = new Map();
// The coverage cell that was clicked: its run, and the ids of its scenarios.
let cell = null;

function textOf(row) {
  if (!texts.has(row)) {
    texts.set(row, row.textContent.toLowerCase());
  }
  return texts.get(row);
}

function isPressed(button) {
  return button.getAttribute("aria-pressed") === "true";
}

function isInCell(row) {
  return cell === null || (cell.run.contains(row) && cell.ids.has(row.dataset.id));
}

function applyFilters() {
  const words = search.value.toLowerCase().split(/\s+/).filter((word) => word !== "");
  const statuses = statusButtons.filter(isPressed).map((button) => button.dataset.status);
  for (const row of rows) {
    const hasStatus = statuses.length === 0 || statuses.includes(row.dataset.status);
    row.hidden = !(hasStatus && isInCell(row) && words.every((word) => textOf(row).includes(word)));
  }

  for (const list of document.querySelectorAll(".list")) {
    list.hidden = list.querySelector(".case:not([hidden])") === null;
  }
  // A match must not stay hidden in a folded group.
  const isNarrowed = words.length > 0 || cell !== null;
  for (const members of document.querySelectorAll(".members")) {
    members.open = isNarrowed;
  }
  const shown = rows.filter((row) => !row.hidden).length;
  const count = shown === rows.length ? "" : `${shown} of ${rows.length}`;
  document.getElementById("matches").value = count;
  cellButton.hidden = cell === null;
}

search.addEventListener("input", applyFilters);

for (const button of statusButtons) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", String(!isPressed(button)));
    applyFilters();
  });
}

for (const button of document.querySelectorAll("td button")) {
  button.addEventListener("click", () => {
    cell = { run: button.closest(".run"), ids: new Set(JSON.parse(button.dataset.ids)) };
    cellButton.textContent = `${button.dataset.label} ×`;
    search.value = "";
    statusButtons.forEach((status) => status.setAttribute("aria-pressed", "false"));
    applyFilters();
    cell.run.querySelector(".list:not([hidden])")?.scrollIntoView();
  });
}

cellButton.addEventListener("click", () => {
  cell = null;
  applyFilters();
});

document.getElementById("filters").hidden = rows.length === 0;
