"use strict";
// How a queue's rows, facets and cards look. queue.js decides what is shown.
const QUEUE = $("queue").dataset;
const IS_PAIRS = QUEUE.name === "duplicates";
const STATUS_MARKS = {
  accepted: ["✓ accepted", "good"],
  rejected: ["✕ rejected", "bad"],
  corrected: ["✎ corrected", "bad"],
  unsure: ["? unsure", "warn"],
  skipped: ["→ skipped", "muted"],
  certified: ["✓ certified", "muted"],
  dismissed: ["– dismissed", "muted"],
};
const SAID = IS_PAIRS ? { correct: "the same", wrong: "different" } : { correct: "true", wrong: "wrong" };

const tripleOf = (row) => ({ head: row.head, relation: row.relation, tail: row.tail });
const isSame = (one, other) => Boolean(one && other) && ["head", "relation", "tail"].every((part) => one[part] === other[part]);
const statusMark = (status) => element("span", `mark ${STATUS_MARKS[status][1]}`, STATUS_MARKS[status][0]);
const cardWords = (card, attributes) => sentence(card.pieces, card.head_name, card.tail_name, attributes);
const entityLink = (id) => url(QUEUE.entityPage, { id });

const scoreHeading = (title) => (title.startsWith("Chance") ? `Likely ${title.split(" ").at(-1)}` : title.split(" ")[0]);

function scoreText(score, title) {
  if (score === null) return "";
  if (!title.startsWith("Chance")) return score.toFixed(3);
  return score > 0.995 ? ">99%" : score < 0.005 ? "<1%" : `${Math.round(score * 100)}%`;
}

function listRow(row, scoreTitle, onclick) {
  const cell = (name, style) => element("td", { dir: "auto", title: name, class: style }, name);
  let end = scoreText(row.score, scoreTitle);
  if (row.status !== "open") end = statusMark(row.status);
  else if (row.open_for) end = element("bdi", { class: "chip", title: `${row.open_for} has this open` }, row.open_for);
  return element("tr", { onclick }, cell(row.head_name), cell(row.relation_name, "muted"), cell(row.tail_name), element("td", "number", end));
}

/** Fill a menu with a facet's values and their counts. The chosen value stays, even if no row has it now. */
function showFacet(select, choices, chosen, everything) {
  if (select === document.activeElement && select.value === chosen) return;
  const total = choices.reduce((sum, choice) => sum + choice.rows, 0);
  const options = choices.map((choice) => new Option(`${choice.name} (${count(choice.rows)})`, choice.value));
  options.unshift(new Option(everything ? `all (${count(total)})` : "all", everything));
  if (!options.some((option) => option.value === chosen)) options.push(new Option(chosen, chosen));
  fill(select, options).value = chosen;
}

function remarkLine(remark) {
  const said = remark.answer ? ` said ${SAID[remark.answer] ?? "they cannot tell"}` : " skipped this";
  const value = remark.right_value && [IS_PAIRS ? ", keep " : ", should be ", element("bdi", "", remark.right_value)];
  return element("p", "remark", element("bdi", "", remark.annotator), said, value, remark.note && [": ", element("bdi", "", remark.note)]);
}

function scoreLine(card, title) {
  const members = Object.entries(card.member_scores).map(([name, score]) => `${name} ${score.toFixed(2)}`);
  return element(
    "p",
    "row links",
    card.status !== "open" && statusMark(card.status),
    card.score !== null && element("span", "", `${title}: `, element("b", "", scoreText(card.score, title))),
    members.length > 0 && element("span", "muted", members.join(" · ")),
  );
}

function drawing(markup) {
  const holder = element("div", "");
  holder.innerHTML = markup;  // The server's template has escaped every name in it.
  return holder;
}

/** `decide` stores a decision on the constraint, and `showAll` filters the rows by it. */
function constraintBox(constraint, decide, showAll) {
  const { decision, declared, breaches, cases } = constraint;
  const button = (words, title, action) => {
    const node = element("button", { title }, words);
    onClick(node, action);
    return node;
  };
  const standing = decision ?? (declared ? "declared" : "learnt");
  return element(
    "div",
    "constraint",
    element("p", { dir: "auto" }, constraint.text, " ", element("span", "chip", standing)),
    element(
      "p",
      "row small",
      button(`Show its ${count(breaches)} ${breaches === 1 ? "breach" : "breaches"}`, cases && `It applies to ${counted(cases, "case")}.`, showAll),
      !decision && !declared && button("Accept the constraint", "A new breach of it will block a run.", () => decide("accepted")),
      decision !== "dismissed" && button("Dismiss it", "It will no longer be checked.", () => decide("dismissed")),
      decision && button("Take that back", "", () => decide(null)),
    ),
  );
}

function cardParts(card, scoreTitle) {
  const hasReason = card.reasons.length > 0 || card.drawing;
  return [
    element("h2", "statement", cardWords(card)),
    scoreLine(card, scoreTitle),
    card.remarks.map(remarkLine),
    card.repair && element("p", "", "The likely right value is ", element("b", "", element("bdi", "", card.repair)), ". ", element("kbd", "", "E"), " takes it."),
    IS_PAIRS && element("p", "muted small", "“Same” keeps the first one's id, and “Keep second” the other's."),
    card.relation_description && element("p", { class: "muted small", dir: "auto" }, `${card.relation_name}: ${card.relation_description}`),
    element("div", { id: "properties", class: "small" }),
    hasReason && element("h3", "part", "Why"),
    card.reasons.map((reason) => element("p", { dir: "auto" }, reason)),
    card.drawing && drawing(card.drawing),
    element("div", { id: "constraints" }),
    element("p", "row links", webSearch(card.head_name, IS_PAIRS ? "" : card.relation_name, card.tail_name), sourceLine(card.context.sources)),
    element("div", "profiles", card.context.entities.map((entity) => profile(entity, { linkTo: entityLink }))),
  ];
}

function emptyState(listing, isFiltered) {
  let words = ["Nothing is left to review", "Every row has a verdict, or is skipped. The next run takes the verdicts in."];
  if (!listing.is_written && !listing.size) words = ["This queue is not written yet", "Run the pipeline from Home to fill it."];
  else if (!listing.size) words = ["Nothing to review", QUEUE.whenEmpty];
  else if (isFiltered) words = ["No row matches", "Change the filters, or press X to clear them."];
  return element("div", "empty", element("h2", "", words[0]), element("p", "muted", words[1]));
}
