"use strict";
// What every page's script can use. Text from the graph goes in as text nodes, never as markup.
const TOKEN = new URLSearchParams(location.search).get("token");
const HEARTBEAT_MS = 1500;
// A reply that is this late is reported, though it may still come.
const PATIENCE_MS = 1500;
const GIVE_UP_MS = 120_000;
const $ = (id) => document.getElementById(id);

/** Return an element. `attributes` may be just its class. A child that is null, false or "" is left out. */
function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value || value === 0) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** Return a link to one of the application's paths, with the token and without empty parameters. */
function url(path, query = {}) {
  const given = Object.entries({ ...query, token: TOKEN }).filter(([, value]) => value || value === 0);
  return `${path}?${new URLSearchParams(given)}`;
}

/** Return a message's parts, with what stands between backticks as code. */
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function duration(seconds) {
  const minutes = Math.max(1, Math.round(seconds / 60));
  return minutes < 90 ? `${minutes}\u00a0min` : `${(minutes / 60).toFixed(minutes < 600 ? 1 : 0)}\u00a0h`;
}

// The bar under the menu shows these, the most urgent first.
const problems = { action: "", connection: "", slow: "" };

function setProblem(kind, text) {
  problems[kind] = text;
  const shown = [problems.action, problems.connection || problems.slow].filter(Boolean).join(" ");
  if ($("problem").dataset.shown !== shown) fill($("problem"), withCode(($("problem").dataset.shown = shown)));
}

/** The server's own refusal, as against a lost connection. */
class Refusal extends Error {}

/** Call the API, with a POST if there is a body. It throws a `Refusal` with the server's sentence. */
async function api(path, query = {}, body = undefined) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(url(path, query), { ...sent, signal: AbortSignal.timeout(GIVE_UP_MS) });
  if (!reply.ok) throw new Refusal((await reply.json()).detail);
  return reply.json();
}

/** Do what a person asked for, and say so in view if it is slow or fails. Return whether it worked. */
async function attempt(action, failure = "") {
  const late = setTimeout(setProblem, PATIENCE_MS, "slow", "Still waiting for kgmill. Nothing has been confirmed yet.");
  try {
    await action();
    setProblem("action", "");
    return true;
  } catch (error) {
    if (error instanceof Refusal) setProblem("action", `${failure} ${error.message}`.trim());
    else if (error instanceof TypeError || error instanceof DOMException) {
      setProblem("action", failure);
      setProblem("connection", NOT_ANSWERING);
    }
    if (!(error instanceof Refusal)) console.error(error);
    return false;
  } finally {
    clearTimeout(late);
    setProblem("slow", "");
  }
}

function randomId(storage, key) {
  if (!storage.getItem(key)) storage.setItem(key, crypto.randomUUID());
  return storage.getItem(key);
}

const NOT_ANSWERING = "kgmill is not answering. If it has stopped, start it again: this page will carry on.";
const annotator = () => localStorage.getItem("annotator");
const presence = (name) => api("/api/presence", {}, { browser: randomId(localStorage, "browser"), name });

async function heartbeat() {
  if (!document.hidden) {
    const late = setTimeout(setProblem, PATIENCE_MS, "connection", NOT_ANSWERING);
    try {
      await presence(annotator());
      setProblem("connection", "");
    } catch (error) {
      setProblem("connection", error instanceof Refusal ? error.message : NOT_ANSWERING);
    }
    clearTimeout(late);
  }
  setTimeout(heartbeat, HEARTBEAT_MS);
}

function showAnnotator() {
  $("who").textContent = annotator();
  $("who").hidden = !annotator();
}

/** Ask who is answering, and resolve to the name, or to null if they decline. */
async function askName() {
  const offer = await presence(annotator());
  $("name").value = offer.name;
  $("hint").textContent = offer.hint;
  $("welcome").returnValue = "declined";
  $("welcome").showModal();
  $("name").select();
  await new Promise((resolve) => $("welcome").addEventListener("close", resolve, { once: true }));
  return annotator();
}

/** Call `handlers[key]` for each key that is pressed outside a field or a dialog. Only `repeating` keys repeat. */
function onKeys(handlers, repeating = []) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.closest("input, select, textarea") || document.querySelector("dialog[open]");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    // On a Hebrew, Arabic or Cyrillic layout, a key counts as the Latin letter in its place.
    const typed = event.key.toLowerCase();
    const key = /^[^\0-\x7f]$/.test(typed) ? event.code.replace(/^Key/, "").toLowerCase() : typed;
    if (!Object.hasOwn(handlers, key)) return;
    event.preventDefault();
    if (!event.repeat || repeating.includes(key)) handlers[key]();
  });
}

$("welcome").addEventListener("submit", () => {
  localStorage.setItem("annotator", $("name").value.trim());
  showAnnotator();
  document.dispatchEvent(new Event("annotator"));
});
$("who").addEventListener("click", () => {
  $("who").blur();
  askName();
});
for (const here of document.querySelectorAll("nav [aria-current]")) here.scrollIntoView({ block: "nearest", inline: "center" });
showAnnotator();
heartbeat();
