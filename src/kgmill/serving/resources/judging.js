"use strict";
// What the labelling page and the queues share: sentences, a statement's context, and the form for a right value.

// Nobody reads a statement this quickly, so a key pressed sooner was meant for the one before.
const SHORTEST_READING_MS = 350;
// How often a page asks whether other people or a run have changed anything.
const POLL_MS = 3000;
// Of a longer id, the end says most.
const LONGEST_ID = 32;
const WEB_SEARCH = "https://duckduckgo.com/?q=";
const TAB = randomId(sessionStorage, "tab");

/** Return a statement's words. Each name keeps its own direction, whatever the sentence's is. */
function sentence(pieces, head, tail, attributes = "sentence") {
  const names = { "[X]": head, "[Y]": tail };
  const words = pieces.map((piece) => (Object.hasOwn(names, piece) ? element("bdi", "name", names[piece]) : piece));
  const node = element("span", attributes, words);
  node.dir = "auto";
  return node;
}

function outsideLink(href, text, className = "") {
  return element("a", { href, class: className, target: "_blank", rel: "noopener noreferrer" }, `${text} ↗`);
}

function identifier(thing) {
  if (!thing.link && thing.id.replaceAll("_", " ") === thing.name) return "";
  const letters = [...thing.id.replace(/^https?:\/\/(www\.)?/, "")];
  const text = (letters.length > LONGEST_ID ? ["…", ...letters.slice(-LONGEST_ID)] : letters).join("");
  return Object.assign(thing.link ? outsideLink(thing.link, text, "id") : element("span", "id", text), { title: thing.id });
}

function webSearch(...names) {
  return outsideLink(WEB_SEARCH + encodeURIComponent(names.join(" ").toWellFormed()), "Search the web");
}

function sourceLine(sources) {
  return sources.length > 0 && element("span", "muted", "Stated by ", element("bdi", "", sources.join(", ")));
}

/** Return an entity's panel. `linkTo` gives the address of its page, where the application has one. */
function profile(entity, { linkTo = null, withDescription = true } = {}) {
  const name = entity.name;
  const values = (facts) => facts.values.map((value, i) => [i > 0 && "; ", element("bdi", "", value)]);
  const arrow = () => element("abbr", { title: "The other entities have this one as their tail" }, "← ");
  const line = (facts) =>
    element("li", { dir: "auto" }, element("span", "muted", facts.is_incoming && arrow(), facts.name), " ", values(facts), facts.has_more && "; …");
  const unfold = ({ target }) => {
    target.closest(".profile").classList.add("unfolded");
    target.remove();
  };
  return element(
    "section",
    "profile",
    element("h3", { dir: "auto" }, linkTo ? element("a", { href: linkTo(entity.id) }, name) : name, " ",
      entity.types.map((type) => [element("bdi", "chip", type), " "])),
    withDescription && [identifier(entity), entity.description && element("p", { dir: "auto" }, entity.description)],
    entity.aliases.length > 0 && element("p", "muted", "Also called ", element("bdi", "", entity.aliases.join("; "))),
    entity.facts.length ? element("ul", "", entity.facts.map(line)) : element("p", "muted", "The graph has no other fact about it."),
    entity.facts.length > 1 && element("button", { class: "quiet", onclick: unfold }, "Show more"),
  );
}

/** Offer entities as someone types in a field. A name that several share gets its id in brackets. */
function suggestEntities(input, isWanted = () => true) {
  const list = element("datalist", { id: `${input.id}-choices` });
  input.after(list);
  input.setAttribute("list", list.id);
  input.addEventListener("input", async (event) => {
    const text = input.value;
    if (!isWanted() || !text.trim()) return fill(list);
    if (!event.inputType || event.inputType === "insertReplacementText") return;  // A choice was picked.
    const found = await api("/api/suggestions", { text }).catch(() => []);
    if (text !== input.value) return;
    const isShared = (entity) => found.some((other) => other !== entity && other.name === entity.name);
    const spelling = (entity) => (isShared(entity) ? `${entity.name} [${entity.id}]` : entity.name);
    fill(list, found.map((entity) => element("option", { value: spelling(entity) }, entity.about)));
  });
}

/** The fields for a right value and a note. What they hold goes with the next answer. */
const remarks = {
  get values() {
    return { right_value: $("right-value").value.trim() || null, note: $("note").value.trim() || null };
  },
  get isOpen() {
    return !$("remarks").hidden;
  },
  open(field) {
    $("remarks").hidden = false;
    $(field).focus();
  },
  close() {
    $("remarks").reset();
    $("remarks").hidden = true;
  },
  /** `reject` answers "wrong", which Enter does once there is a right value. */
  setUp(reject, isEntity) {
    suggestEntities($("right-value"), isEntity);
    $("remarks").addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.values.right_value) reject();
      else document.activeElement.blur();
    });
    $("remarks").addEventListener("keydown", (event) => event.key === "Escape" && this.close());
  },
};

/** A button gives up the focus once the mouse has clicked it, or Space and Enter would press it again. */
function onClick(button, action) {
  button.addEventListener("click", (event) => {
    if (event.detail) button.blur();
    if (event.detail < 2) action();  // The second half of a double click does nothing.
  });
}
