"use strict";
// A verdict is always about the card that is on the screen. Only the person's own actions replace that card.
const API = `/api/queues/${QUEUE.name}`;
const PAGE_SIZE = 50, TYPING_MS = 150;
const DEFAULTS = { search: "", entity: "", relation: "", reason: "", status: "open", sort: "best" };
const DONE = { accept: "accepted", reject: "rejected", correct: "corrected", skip: "skipped" };
const fields = $("filters").elements;

const inAddress = new URLSearchParams(location.search);
let filters = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, inAddress.get(name) ?? value]));
let listing = null, card = null;
let position = 0;  // The card's place in the whole view.
let chosen = 0;  // The place that the person last went to. Open rows are taken from there, as the order changes.
let shownAt = 0, undoneAt = 0;
let busy = false, requests = 0, drawnListing = "", pending = 0;
const given = [];  // This tab's verdicts and skips, which Undo takes back, the newest last.

const isFiltered = () => Object.keys(DEFAULTS).some((name) => name !== "sort" && filters[name] !== DEFAULTS[name]);
const pageQuery = (offset) => ({ ...filters, offset, limit: PAGE_SIZE, annotator: annotator() });

function showListing(shown) {
  listing = shown;
  const index = listing.rows.findIndex((row) => isSame(row, card));
  if (index >= 0 && !isSame(listing.rows[position - listing.offset], card)) position = listing.offset + index;
  if (drawnListing !== (drawnListing = JSON.stringify([listing, filters]))) {
    const { offset, total, rows } = listing;
    fill($("rows"), rows.map((row, i) => listRow(row, listing.score_title, () => goTo(offset + i).then(() => setListing(false)))));
    $("score-title").textContent = scoreHeading(listing.score_title ?? "");
    $("score-title").title = listing.score_title ?? "";
    $("range").textContent = rows.length ? `${count(offset + 1)}–${count(offset + rows.length)} of ${count(total)}` : "No rows";
    $("previous-page").disabled = !offset;
    $("next-page").disabled = offset + rows.length >= total;
    $("clear").hidden = !isFiltered();
    for (const name of ["status", "relation", "reason"]) {
      showFacet(fields[name], listing.facets[name], filters[name], name === "status" ? "all" : "");
    }
    for (const format of ["csv", "xlsx"]) $(format).href = url(`${API}/download`, { ...filters, format, annotator: annotator() });
    const isTooLong = total > Number(QUEUE.largestWorkbook);
    if (isTooLong) $("xlsx").removeAttribute("href");
    $("xlsx").title = isTooLong ? `A workbook takes ${count(Number(QUEUE.largestWorkbook))} rows at most.` : "";
  }
  listing.rows.forEach((row, i) => $("rows").children[i].ariaCurrent = isSame(row, card) ? "true" : null);
}

function showCard(shown) {
  card = shown;
  shownAt = performance.now();
  remarks.close();
  showListing(listing);
  fill($("card"), card ? cardParts(card, listing.score_title) : emptyState(listing, isFiltered())).scrollTop = 0;
  $("spoken").textContent = card ? cardWords(card).textContent : $("card").querySelector("h2").textContent;
  $("rows").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  showButtons();
  if (card?.may_have_properties) showProperties(card);
  if (card?.constraints.length) showConstraints(card);
}

async function showConstraints(asked) {
  const found = await Promise.all(asked.constraints.map((id) => api("/api/constraints", { id }).catch(() => [])));
  const box = (constraint) => {
    const decide = async (decision) => {
      await attempt(() => api(`/api/constraints/${encodeURIComponent(constraint.constraint)}`, {}, { decision }), "Not saved.");
      showConstraints(asked);
      poll();
    };
    return constraintBox(constraint, decide, () => setFilters({ ...DEFAULTS, status: "all", reason: constraint.constraint }));
  };
  if (asked === card) fill($("constraints"), found.flat().map(box));
}

async function showProperties(asked) {
  const lines = await api("/api/properties", tripleOf(asked)).catch(() => []);
  if (asked === card) fill($("properties"), lines.map((line) => element("p", { dir: "auto" }, line)));
}

function showButtons() {
  $("keys").hidden = !listing.size;
  for (const id of ["accept", "reject", "correct", "skip", "remark"]) $(id).disabled = !card;
  $("undo").disabled = !given.length;
  const last = given.at(-1);
  const words = last && ["Your last verdict: ", statusMark(DONE[last.action]), " · ", cardWords(last.card)];
  fill($("last"), words || "No gate counts the verdicts given here.");
}

/** Show the row at a place in the view. With `afresh`, the view is fetched again, and colleagues' rows are passed. */
async function goTo(wanted, afresh = false) {
  if (busy && !afresh) return;
  const mine = ++requests, offset = Math.floor(wanted / PAGE_SIZE) * PAGE_SIZE;
  position = chosen = wanted;
  pending += 1;
  await attempt(async () => {
    const rows = afresh || offset !== listing.offset ? await api(API, pageQuery(offset)) : listing;
    if (mine !== requests) return;
    const free = afresh ? rows.rows.findIndex((row, i) => offset + i >= wanted && !row.open_for) : -1;
    const index = free >= 0 ? free : Math.min(wanted - offset, rows.rows.length - 1);
    const opened = index >= 0 ? await api(`${API}/card`, { ...tripleOf(rows.rows[index]), annotator: annotator() }) : null;
    if (mine !== requests) return;
    [listing, position] = [rows, offset + Math.max(index, 0)];
    showCard(opened);
  });
  pending -= 1;
  if (!listing && problems.action) {
    fill($("card"), element("div", "empty", element("h2", "", "Nothing to review yet"), element("p", "muted", withCode(problems.action))));
    setProblem("action", "");
  }
}

function move(steps) {
  if (!listing?.total) return;
  // If a colleague's verdict has taken the card out of the list, the next row has moved into its place.
  const isListed = pending || listing.rows.some((row) => isSame(row, card));
  const wanted = Math.max(0, Math.min(position + (isListed ? steps : Math.min(steps, 0)), listing.total - 1));
  if (wanted !== position || !isListed) goTo(wanted);
}

async function send(judged, action, extra = {}) {
  busy = true;
  const mine = ++requests;
  const isSaved = await attempt(async () => {
    const verdict = { ...tripleOf(judged), annotator: annotator(), action, position: filters.status === "open" ? chosen : position, ...extra };
    const next = await api(`${API}/verdicts`, pageQuery(0), verdict);
    if (action === "undo") given.pop();
    else given.push({ card: judged, action: action === "reject" && extra.right_value ? "correct" : action });
    if (mine !== requests) return showButtons();  // The filters have changed meanwhile.
    [listing, position] = [next.listing, next.position ?? 0];
    showCard(next.card);
  }, "Not saved.");
  busy = false;
  return isSaved;
}

function judge(action, extra = remarks.values) {
  const milliseconds = performance.now() - shownAt;
  const isInView = $("card").offsetParent !== null;
  if (!card || !isInView || busy || pending || milliseconds < SHORTEST_READING_MS) return;
  if (annotator()) send(card, action, { ...extra, seconds: milliseconds / 1000 });
  else askName();
}

async function undo() {
  if (!given.length || busy || performance.now() - undoneAt < SHORTEST_READING_MS) return;
  // An undo that the server refuses can never work, and must not stand in the way of the one before it.
  if (!(await send(given.at(-1).card, "undo")) && !problems.connection) given.pop();
  undoneAt = performance.now();
  showButtons();
}

function correct() {
  if (!card) return;
  if (IS_PAIRS) return judge("accept", { ...remarks.values, right_value: card.tail });
  $("right-value").value ||= card.repair ?? "";
  remarks.open("right-value");
  $("right-value").select();
}

function setFilters(changed) {
  filters = { ...filters, ...changed };
  for (const name of ["search", "entity", "sort"]) if (fields[name].value !== filters[name]) fields[name].value = filters[name];
  const set = Object.entries(filters).filter(([name, value]) => value !== DEFAULTS[name]);
  history.replaceState(null, "", url(location.pathname, Object.fromEntries(set)));
  $("list").scrollTop = 0;
  return goTo(0, true);
}

const clearFilters = () => setFilters({ ...DEFAULTS, sort: filters.sort });
const onlyEntity = (part) => card && setFilters({ entity: card.literal && part === "tail" ? card.tail : `${card[`${part}_name`]} [${card[part]}]` });

function setListing(isListing) {
  $("main").classList.toggle("listing", isListing);
  $("switch").ariaPressed = isListing;
  $("switch").textContent = isListing ? "Card" : "List";
}

// Colleagues' verdicts and runs change the list. They never change the card.
async function poll() {
  if (document.hidden || busy || pending) return;
  if (!card) return listing?.total === 0 ? quietly(0, (rows) => rows.total && goTo(0, true)) : goTo(0, true);
  quietly(listing.offset, showListing);
}

async function quietly(offset, use) {
  const mine = requests, rows = await api(API, pageQuery(offset)).catch(() => null);
  if (rows && mine === requests) use(rows);
}

const [accept, reject, skip] = ["accept", "reject", "skip"].map((action) => () => judge(action));
const remark = () => card && remarks.open("note");
const help = () => $("shortcuts").showModal();
const [down, up] = [1, -1].map((steps) => () => move(steps));
onKeys(
  {
    y: accept, a: accept, n: reject, r: reject, e: correct, s: skip, m: remark, u: undo, backspace: undo,
    j: down, arrowdown: down, k: up, arrowup: up, "?": help, x: clearFilters,
    h: () => onlyEntity("head"),
    t: () => onlyEntity("tail"),
    l: () => card && setFilters({ relation: card.relation }),
    "/": () => {
      setListing(true);
      fields.search.select();
    },
  },
  ["j", "k", "arrowdown", "arrowup"],
);
const clicks = { accept, reject, correct, skip, remark, undo, help, clear: clearFilters };
for (const [id, action] of Object.entries(clicks)) onClick($(id), action);
onClick($("switch"), () => setListing(!$("main").classList.contains("listing")));
$("previous-page").addEventListener("click", () => goTo(listing.offset - PAGE_SIZE));
$("next-page").addEventListener("click", () => goTo(listing.offset + PAGE_SIZE));

let typing = null;
$("filters").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  filters[target.name] = target.value;
  typing = setTimeout(setFilters, target.tagName === "INPUT" ? TYPING_MS : 0, {});
});
// After a choice with the mouse, or Enter or Esc, the keys belong to the rows again.
let isByPointer = false;
$("filters").addEventListener("pointerdown", () => (isByPointer = true));
$("filters").addEventListener("change", ({ target }) => isByPointer && target.tagName === "SELECT" && target.blur());
$("filters").addEventListener("keydown", (event) => {
  isByPointer = false;
  if (event.key === "Enter" || event.key === "Escape") {
    if (event.target.tagName === "INPUT") event.preventDefault();
    event.target.blur();
  }
});
suggestEntities(fields.entity);
remarks.setUp(reject, () => !card?.literal);
$("right-value").parentElement.hidden = $("remarks").querySelector("p").hidden = IS_PAIRS;
setInterval(poll, POLL_MS);
setFilters({});
