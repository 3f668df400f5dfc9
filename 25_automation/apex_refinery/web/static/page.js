"use strict";

const ROWS_AT_ONCE = 100;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const shownStops = () => all("[data-stop]").filter((stop) => !stop.closest("[hidden]"));

// Storage is refused to some pages that are opened from a file.
function theme(chosen) {
  try {
    if (chosen) localStorage.setItem("theme", chosen);
    chosen = localStorage.getItem("theme");
  } catch {}
  if (chosen) document.documentElement.dataset.theme = chosen;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  theme((document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark");
}

// Every row is in the page, and only the first that match are laid out.
const filter = { rows: [], matching: [], room: ROWS_AT_ONCE };

function applyFilter() {
  const search = one("#search").value;
  const words = search.toLowerCase().split(/\s+/);
  const group = one("[name=group]:checked")?.value;
  filter.matching = [];
  for (const { row, text } of filter.rows) {
    const fits = (!group || row.dataset.row.split(" ").includes(group)) && words.every((it) => text.includes(it));
    row.hidden = !fits || filter.matching.push(row) > filter.room;
  }
  const matches = filter.matching.length;
  one("#more").hidden = matches <= filter.room;
  one("#shown").textContent = matches > filter.room ? `${filter.room} of ${matches}` : matches ? "" : "Nothing matches.";
  if (one("#grid")) enterGridAt(shownStops()[0]);
}

// Browsers differ in which controls they restore after Back, and when. So the history holds the filter.
function changeFilter() {
  applyFilter();
  history.replaceState({ search: one("#search").value, group: one("[name=group]:checked")?.value, room: filter.room }, "");
}

function restoreFilter() {
  if (history.state?.room) {
    one("#search").value = history.state.search;
    for (const radio of all("[name=group]")) if (radio.value === history.state.group) radio.checked = true;
    filter.room = history.state.room;
  }
  applyFilter();
}

function showMore() {
  filter.room += 5 * ROWS_AT_ONCE;
  changeFilter();
}

function setUpFilter() {
  filter.rows = all("[data-row]").map((row) => ({ row, text: row.textContent.toLowerCase() }));
  for (const control of all("#search, [name=group]")) {
    control.autocomplete = "off";
    control.addEventListener("input", changeFilter);
  }
  one("#search").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    if (filter.matching.length) one("[data-stop]", filter.matching[0]).focus();
  });
  one("#more").addEventListener("click", () => {
    const next = filter.matching[filter.room];
    showMore();
    one("[data-stop]", next).focus();
  });
  addEventListener("pageshow", restoreFilter);
  restoreFilter();
}

// The grid is one stop for Tab, and the arrows move within it.
function enterGridAt(target) {
  for (const stop of all("#grid a:not([tabindex]), #grid [tabindex='0']")) stop.tabIndex = -1;
  if (target) target.tabIndex = 0;
}

function rowBeside(row, step) {
  const other = filter.matching[filter.matching.indexOf(row) + step];
  if (other?.hidden) showMore();
  return other;
}

function moveInGrid(event) {
  const row = event.target.closest("tr");
  const stops = all("a, button", row);
  const at = stops.indexOf(event.target);
  const inRow = (other) => other && all("a, button", other)[at];
  const moves = {
    ArrowLeft: () => stops[at - 1],
    ArrowRight: () => stops[at + 1],
    ArrowUp: () => inRow(rowBeside(row, -1)),
    ArrowDown: () => inRow(rowBeside(row, 1)),
    Home: () => stops[0],
    End: () => stops.at(-1),
  };
  if (!moves[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  moves[event.key]()?.focus();
}

// A report holds its cases. The server sends one when it is asked.
async function caseAt(address) {
  if (address.startsWith("#")) return one(`${address} .case`).cloneNode(true);
  try {
    const page = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
    const parts = document.createDocumentFragment();
    parts.append(...all("main > :not(h1)", page));
    if (parts.childElementCount) return parts;
  } catch {}
  return "The server does not answer. Run `apex review` again, and open its new address.";
}

function setUpGrid() {
  const drawer = one("#drawer");
  let opener;
  async function open(target) {
    opener = target;
    const content = await caseAt(one("a", target.closest("tr")).getAttribute("href"));
    if (opener !== target) return;
    one("#opened").replaceChildren(content);
    if (!drawer.open) drawer.showModal();
    drawer.scrollTop = 0;
    const at = filter.matching.indexOf(target.closest("tr"));
    for (const button of all("[data-step]")) button.ariaDisabled = !filter.matching[at + Number(button.dataset.step)];
    const trial = one(`[data-trial="${target.value}"]`, drawer);
    trial?.classList.add("picked");
    (trial || one("button", drawer)).focus();
  }
  one("#grid").addEventListener("click", (event) => {
    const target = event.target.closest("a, button");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open(target);
  });
  one("#grid").addEventListener("keydown", moveInGrid);
  one("#grid").addEventListener("focusin", (event) => enterGridAt(event.target));
  drawer.addEventListener("close", () => opener.focus());
  drawer.addEventListener("click", (event) => {
    const step = event.target.closest("[data-step]")?.dataset.step;
    const row = step && rowBeside(opener.closest("tr"), Number(step));
    if (row) open(one("a", row));
    else if (event.clientX < drawer.getBoundingClientRect().left && event.target === drawer) drawer.close();
  });
}

// A key reaches a button that decides something only by moving the focus to it.
function press(target) {
  target.focus();
  if (!target.matches("textarea, [type=search], [data-focus-only]")) target.click();
}

function moveThroughRows(step) {
  const here = document.activeElement.closest("[data-row]");
  if (here) rowBeside(here, step);
  const stops = shownStops();
  const at = stops.findIndex((stop) => stop === document.activeElement || here?.contains(stop));
  stops[at < 0 ? 0 : at + step]?.focus();
}

function onKey(event) {
  const typing = event.target.matches("textarea, input:not([type=radio], [type=checkbox])");
  if (typing && event.key === "Escape") return event.target.blur();
  if (typing && event.key === "Enter" && (event.ctrlKey || event.metaKey)) return event.target.form?.requestSubmit();
  if (typing || event.metaKey || (event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph")) return;
  const dialog = one("dialog[open]");
  const target = all("[data-key]").find((it) => it.dataset.key === event.key && it.closest("dialog") === dialog);
  if (target) press(target);
  else if (!dialog && (event.key === "j" || event.key === "k")) moveThroughRows(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
}

function pickCard(card) {
  if (!getSelection().isCollapsed) return;
  one("input", card).checked = true;
  one("input", card).focus({ preventScroll: true });
}

// A second click would be refused, and hide the answer to the first.
function submitOnce(event) {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
}

theme();
addEventListener("pageshow", () => all("form").forEach((form) => form.removeAttribute("aria-busy")));
addEventListener("DOMContentLoaded", () => {
  document.addEventListener("keydown", onKey);
  document.addEventListener("submit", submitOnce);
  one("#theme").addEventListener("click", switchTheme);
  one("#show-keys").addEventListener("click", () => one("#keys").showModal());
  one("#back")?.addEventListener("click", () => history.back());
  for (const card of all("form .output")) card.addEventListener("click", () => pickCard(card));
  // A refused form is shown in answer to a POST. Reloading it must not send the form again.
  if (one("main").dataset.address) history.replaceState(null, "", one("main").dataset.address);
  if (one("#grid")) setUpGrid();
  if (one("#search")) setUpFilter();
});
