"use strict";
// The evidence and the node in focus are kept after the address's #, so that a reload or a link shows the same.
const MOST_CARDS = 150;
const MOST_MOVED = 5;
const LEAST_MOVE = 0.0005;
const nodes = new Map();
let evidence = new Map();
let focus = null;
let answer = { posterior: {}, bounds: {}, notes: [] };
let effects = [];
let chosenState = null;
// Questions go one after another, so that each starts from the evidence that the last one left.
let waiting = Promise.resolve();

function percent(probability) {
  if (probability > 0 && probability < 0.0005) return "<0.1%";
  if (probability < 1 - 1e-12 && probability > 0.9995) return ">99.9%";
  return `${(100 * probability).toFixed(1)}%`.replace("100.0", "100");
}

const points = (change) => `${change < 0 ? "−" : "+"}${Math.abs(100 * change).toFixed(1)}`;
const stateName = (state) => state.replace(/(?<=\d)_(?=\d)/g, "–").replaceAll("_", " ");
const statement = (name, state) => element("bdi", "", `${nodes.get(name).title}: ${stateName(state)}`);
const heading = (...titles) => element("tr", "", titles.map((title, i) => element("th", i ? "number" : "", title)));

function bar(low, high, tick) {
  const [span, mark] = [element("i", "span"), element("i", "tick")];
  Object.assign(span.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
  mark.style.left = `${100 * tick}%`;
  return element("span", "bar", span, tick !== undefined && mark);
}

function stateButton(node, state, place) {
  const isObserved = evidence.get(node.name) === state;
  const [prior, posterior] = [node.prior?.[place], answer.posterior[node.name]?.[state]];
  const [low, high] = posterior === undefined ? (answer.bounds[node.name]?.[state] ?? [0, 1]) : [0, posterior];
  const figure = posterior === undefined ? `${percent(low)} to ${percent(high)}` : percent(posterior);
  const onclick = () => change((next) => (isObserved ? next.delete(node.name) : next.set(node.name, state)));
  return element(
    "button",
    { class: "state", "aria-pressed": String(isObserved), "data-key": JSON.stringify([node.name, state]), onclick },
    element("bdi", "", isObserved && "✓ ", stateName(state)),
    element("span", "number muted prior", prior === undefined ? "–" : percent(prior)),
    element("b", "number posterior", figure),
    bar(low, high, prior),
  );
}

function focusButton(name, key, ...children) {
  const onclick = async () => {
    [focus, chosenState] = [name, null];
    await change(() => {});
    $("effects").scrollIntoView({ block: "nearest" });
  };
  return element("button", { class: "link", "data-key": `${key} ${name}`, onclick }, children);
}

function card(node) {
  const isSame = (a, b) => a.toLowerCase().replace(/[ _]/g, "") === b.toLowerCase().replace(/[ _]/g, "");
  const about = [
    !isSame(node.name, node.title) && element("span", "id", node.name),
    node.entity && element("a", { href: url("/entity", { id: node.entity }) }, element("bdi", "", isSame(node.title, node.entity_name ?? "") ? "in the graph" : (node.entity_name ?? node.entity))),
  ];
  return element(
    "section",
    { class: `card node${evidence.has(node.name) ? " observed" : ""}`, "data-node": node.name, title: node.description },
    element("h3", "", focusButton(node.name, "card", element("bdi", "", node.title))),
    element("div", "state titles", element("span", "about", about), element("span", "number", "Prior"), element("span", "number", "Now")),
    node.states.map((state, place) => stateButton(node, state, place)),
  );
}

function drawCards() {
  const words = $("find").value.toLowerCase().split(/\s+/);
  const text = (node) => [node.name, node.title, node.entity_name, node.description].join(" ").toLowerCase();
  const found = [...nodes.values()].filter((node) => words.every((word) => text(node).includes(word)));
  fill($("nodes"), found.slice(0, MOST_CARDS).map(card));
  const more = found.length > MOST_CARDS ? `${count(found.length - MOST_CARDS)} more nodes are not shown. Find them by name.` : "";
  $("left-out").textContent = found.length ? more : "No node has that name.";
}

/** Return the unobserved nodes whose posteriors are furthest from their priors, each with the state that one would ask about. */
function mostMoved() {
  const moves = [...nodes.values()]
    .filter((node) => node.prior && Object.hasOwn(answer.posterior, node.name) && !evidence.has(node.name))
    .map((node) => {
      const states = node.states.map((state, place) => ({ name: node.name, state, prior: node.prior[place], now: answer.posterior[node.name][state] }));
      return states.filter(({ state }) => node.asked_about.includes(state)).sort(byMove)[0];
    });
  return moves.filter(({ prior, now }) => Math.abs(now - prior) > LEAST_MOVE).sort(byMove).slice(0, MOST_MOVED);
}

const byMove = (a, b) => Math.abs(b.now - b.prior) - Math.abs(a.now - a.prior);

function drawEffects() {
  $("effects").hidden = !focus;
  if (!focus) return;
  const node = nodes.get(focus);
  const state = chosenState ?? effects[0]?.about ?? node.asked_about[0];
  const onchange = (event) => ((chosenState = event.target.value), draw());
  const choices = node.states.map((each) => element("option", { value: each, selected: each === state }, stateName(each)));
  const rows = effects.map((effect) =>
    element(
      "tr",
      "",
      element("td", "", statement(effect.node, effect.state)),
      element("td", "number", effect.change ? percent(effect.without[state]) : "–"),
      element("td", "number", element("b", "", effect.change ? points(effect.change[state]) : "unknown")),
    ),
  );
  const relatives = (title, names) =>
    names.length > 0 &&
    element("p", "small muted", `${title} `, names.map((name, i) => [i > 0 && ", ", focusButton(name, title, nodes.get(name).title)]));
  const now = answer.posterior[focus]?.[state];
  fill(
    $("effects"),
    element("h2", "", "What moves ", element("bdi", "", node.title)),
    element("p", "row", "The chance of", element("select", { "aria-label": "State", "data-key": "state", onchange }, choices), now !== undefined && `is ${percent(now)}`),
    rows.length > 0 && element("table", "", heading("Finding", "Without it", "Change, in points"), rows),
    !rows.length && element("p", "muted", evidence.has(focus) ? "This node is observed." : "Observe another node to see its effect."),
    relatives("It depends on", node.parents),
    relatives("It bears on", [...nodes.values()].filter((other) => other.parents.includes(focus)).map((other) => other.name)),
  );
}

function draw() {
  const focused = document.activeElement.dataset.key;
  const chips = [...evidence].map(([name, state]) =>
    element("button", { class: "chip", title: "Take it back", onclick: () => change((next) => next.delete(name)) }, statement(name, state), " ✕"),
  );
  fill($("evidence"), chips.length ? chips : element("span", "muted", "None yet, so each posterior is its prior."));
  fill($("notes"), answer.notes.map((note) => element("p", "", note)));
  $("clear").hidden = !evidence.size;
  const moved = mostMoved().map(({ name, state, prior, now }) =>
    element("tr", "", element("td", "", focusButton(name, "moved", statement(name, state))), element("td", "number", percent(prior)), element("td", "number", element("b", "", percent(now)))),
  );
  fill($("moved"), element("h2", "", "Moved most"), element("table", "", heading("Node and state", "Prior", "Now"), moved)).hidden = !moved.length;
  drawEffects();
  drawCards();
  if (focused) [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused)?.focus({ preventScroll: true });
}

/** Let `edit` change a copy of the evidence, and show the result. Evidence that is impossible is not kept. */
function change(edit) {
  async function ask() {
    const next = new Map(evidence);
    edit(next);
    const given = { evidence: Object.fromEntries(next) };
    const explained = focus && next.size ? api("/api/infer", {}, { ...given, query: [focus], explain: true }) : { effects: [] };
    [answer, { effects }] = await Promise.all([api("/api/infer", {}, given), explained]);
    evidence = next;
    history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify({ evidence: [...evidence], focus }))}`);
    draw();
  }
  return (waiting = waiting.then(() => attempt(ask, "Nothing was changed:")));
}

function stored() {
  try {
    const kept = JSON.parse(decodeURIComponent(location.hash.slice(1)));
    return { focus: kept.focus, findings: kept.evidence.filter(([name, state]) => nodes.get(name)?.states.includes(state)) };
  } catch {
    return { focus: null, findings: [] };
  }
}

$("find").addEventListener("input", drawCards);
$("clear").addEventListener("click", () => change((next) => next.clear()));
attempt(async () => {
  const network = await api("/api/network");
  for (const node of network.nodes) nodes.set(node.name, node);
  $("file").textContent = network.file;
}).then(async (isRead) => {
  if (!isRead) return ($("file").textContent = "The network could not be read");
  const kept = stored();
  focus = nodes.has(kept.focus) ? kept.focus : null;
  if (!(await change((next) => kept.findings.forEach(([name, state]) => next.set(name, state))))) change(() => {});
});
