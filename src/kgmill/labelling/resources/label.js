"use strict";
const PURPOSES = {
  release: "Is the graph good enough to release?",
  changes: "These statements are from what changed in the sources",
  "implied facts": "Are the implied facts right?",
  additions: "Are the proposed additions right?",
  estimate: "How accurate is the graph?",
  "top answers": "How often is the model's first answer right?",
  "second opinion": "A second opinion",
};
const MARKS = { correct: ["✓ correct", "good"], wrong: ["✕ wrong", "bad"], unsure: ["? cannot tell", "warn"] };
// Each ending's tone, title, meaning, and the words on the button that runs the pipeline.
const ENDINGS = {
  pass: ["good", "Passed", "The labels are enough, and a release can go ahead.", "Run, and release"],
  fail: ["bad", "Failed", "Too many statements were wrong, so nothing will be released. If an answer was a slip, undo it before the next run.", "Run, and list the errors"],
  inconclusive: ["warn", "Inconclusive", "The accuracy is too close to the threshold to call with the labels allowed, so nothing will be released.", "Run, and record this"],
  "changes pass": ["good", "The changes have passed", "What changed in the sources is right, as far as the sample shows.", "Run, and carry on"],
  "changes fail": ["bad", "A change is blocked", "Too much of what changed is wrong. If an answer was a slip, undo it.", "Run, and list it"],
  needs_labels: ["", "Nothing to label here", "", ""],
  skipped: ["", "Waiting for a colleague", "The gate cannot decide until someone answers what you skipped. Send a colleague this page's address.", ""],
};
// When a colleague's answer replaces the statement, a key that was meant for the old one must not count.
const AFTER_A_SWAP_MS = 1500;
const QUERY = { estimate: new URLSearchParams(location.search).get("estimate") };

let current = null;  // The task that awaits an answer.
let last = null;  // The task that Undo would withdraw.
let shownAt = 0, answerableAt = 0, undoneAt = 0;
let busy = false, polling = false, actions = 0, drawn = "";

const words = (task, attributes) => sentence(task.pieces, task.head.name, task.tail.name, attributes);
const mark = (task) => element("span", `mark ${MARKS[task.answer][1]}`, MARKS[task.answer][0]);

function taskItem(task) {
  if (task !== current) return element("li", "", words(task), task.answer && mark(task));
  const explained = [task.relation, task.tail].filter((thing) => thing.description || identifier(thing));
  const entry = (thing) => [
    element("dt", { dir: "auto" }, thing.name, " ", identifier(thing)),
    element("dd", { dir: "auto" }, thing.description),
  ];
  return element(
    "li",
    "current",
    words(task, "sentence statement"),
    task.properties.map((line) => element("p", { class: "properties", dir: "auto" }, line)),
    task.notes.map((skip) => element("p", "remark", element("bdi", "", skip.annotator), " skipped this: ", element("bdi", "", skip.note))),
    explained.length > 0 && element("dl", "", explained.map(entry)),
    element("p", "row links", webSearch(task.head.name, task.relation.name, task.tail.name), element("span", { id: "source" })),
  );
}

let context = null;

function showContext() {
  fill($("context"), context?.entities.map((entity) => profile(entity, { withDescription: false })));
  showSource();
}

const showSource = () => $("source") && fill($("source"), context && sourceLine(context.sources));

async function loadContext(task) {
  const triple = { head: task.head.id, relation: task.relation.id, tail: task.tail.id };
  const loaded = await api("/api/context", triple).catch(() => null);
  if (task.key !== current?.key) return;
  context = loaded;
  showContext();
}

function showEnding(view) {
  const [tone, title, meaning, run] = view.skipped ? ENDINGS.skipped : (ENDINGS[`${view.purpose} ${view.verdict}`] ?? ENDINGS[view.verdict]);
  $("finished").className = `banner ${tone}`;
  $("ending").textContent = title;
  $("meaning").textContent = meaning;
  fill($("message"), !view.skipped && withCode(view.message));
  $("unskip").hidden = !view.skipped;
  $("carry-on").hidden = !view.can_carry_on;
  if ($("run")) {
    Object.assign($("run"), { textContent: run, hidden: !run });
    const queue = view.outlooks.find((outlook) => outlook.one_by_one)?.queue;
    Object.assign($("one-by-one"), { href: url(`/queues/${queue}`), hidden: !queue });
  }
  $("spoken").textContent = `${title}. ${meaning}`;
}

function show(view, isPoll = false) {
  // A poll that brings no news must not disturb a selection or the scroll position.
  const content = JSON.stringify({ ...view, notice: "" });
  if (content === drawn) return;
  drawn = content;
  const before = current?.key;
  current = view.tasks?.find((task) => task.key === view.current) ?? null;
  last = view.last;
  $("waiting").hidden = true;
  $("keys").hidden = false;
  $("card").hidden = $("bar").hidden = !current;
  $("finished").hidden = Boolean(current);
  $("purpose").textContent = PURPOSES[view.purpose] ?? "";
  $("bar").value = view.left ? view.done / (view.done + view.left) : 1;
  const overall = view.left ? `${view.done} labelled · about ${view.left} to go · ` : "";
  $("progress").textContent = `${overall}${view.yours} in this tab`;
  fill($("last"), last?.answer ? ["Your last answer: ", mark(last), " · ", words(last)] : "You have not answered yet.");
  for (const button of $("keys").querySelectorAll(".row button")) button.disabled = button === $("undo") ? !last : !current;
  if (current) {
    $("entity").textContent = current.head.name;
    fill($("entity-id"), identifier(current.head));
    $("about").textContent = current.head.description;
    $("outlook").textContent = view.outlooks.filter((outlook) => !outlook.one_by_one).map((outlook) => outlook.text).join(" ");
    fill($("tasks"), view.tasks.map(taskItem));
  } else {
    showEnding(view);
  }
  if (current?.key !== before) {
    const isSwap = isPoll && before && current;
    shownAt = performance.now();
    answerableAt = shownAt + (isSwap ? AFTER_A_SWAP_MS : SHORTEST_READING_MS);
    setNotice(isSwap ? "The statement that you had open is no longer needed. Here is the next." : "");
    remarks.close();
    context = null;
    showContext();
    $("scroller").scrollTop = 0;
    if (current) {
      $("spoken").textContent = words(current).textContent;
      document.querySelector(".current").scrollIntoView({ block: "nearest" });
      document.querySelector(".statement").scrollIntoView({ block: "nearest" });
      // Today's graph would vouch for what it has just gained, and tell which statements it has lost.
      if (view.purpose !== "changes") loadContext(current);
    }
  }
  showSource();
}

function setNotice(text) {
  $("notice").textContent = text;
  $("notice").hidden = !text;
}

function showWaiting(title, text = "") {
  current = last = null;
  drawn = "";
  for (const id of ["card", "finished", "keys", "bar", "notice"]) $(id).hidden = true;
  $("progress").textContent = $("purpose").textContent = "";
  $("waiting").hidden = false;
  $("waiting-title").textContent = title;
  fill($("waiting-text"), withCode(text));
  $("begin").hidden = Boolean(annotator());
  if ($("go-home")) $("go-home").hidden = !text;
}

const post = (action, fields) => api(`/api/label/${action}`, QUERY, { annotator: annotator(), tab: TAB, ...fields });

// The page moves on only when the server replies, which it does once the answer is on the disk.
async function send(action, fields = {}) {
  if (busy) return;
  busy = true;
  actions += 1;
  await attempt(async () => {
    const view = await post(action, fields);
    show(view);
    setNotice(view.notice);
  }, "Not saved.");
  busy = false;
  if (action === "undo") undoneAt = performance.now();
}

// Other people and other commands change the audit too. An action that overtakes a poll makes its reply stale.
async function poll(isIdle = true) {
  if (!annotator() || busy || polling || (isIdle && document.hidden)) return;
  polling = true;
  const asked = actions;
  try {
    const view = await post("next", { idle: isIdle });
    if (asked === actions) show(view, isIdle);
  } catch (error) {
    if (asked !== actions) return;
    if (error instanceof Refusal) showWaiting("Nothing to label yet", error.message);
    $("finished").hidden = true;  // A verdict that cannot be checked is not shown.
    drawn = "";
  } finally {
    polling = false;
  }
}

const mayAnswer = () => current && performance.now() >= answerableAt;

function answer(given) {
  const seconds = (performance.now() - shownAt) / 1000;
  if (mayAnswer()) send("answer", { task: current.key, answer: given, seconds, ...remarks.values });
}

const skip = () => mayAnswer() && send("skip", { task: current.key, note: remarks.values.note });
const undo = () => last && performance.now() - undoneAt >= SHORTEST_READING_MS && send("undo", { task: last.key });
const [yes, no, unsure] = ["correct", "wrong", "unsure"].map((given) => () => answer(given));
const [fix, remark] = ["right-value", "note"].map((field) => () => current && remarks.open(field));

onKeys({ y: yes, 1: yes, n: no, 0: no, c: unsure, "?": unsure, s: skip, e: fix, m: remark, u: undo, backspace: undo });
for (const button of document.querySelectorAll("[data-answer]")) onClick(button, () => answer(button.dataset.answer));
for (const [id, action] of Object.entries({ skip, fix, remark, undo, begin: askName })) onClick($(id), action);
for (const id of ["unskip", "carry-on"]) onClick($(id), () => send(id));
$("run")?.addEventListener("click", async () => {
  if (await attempt(() => api("/api/run", {}, {}), "Not started.")) location.assign(url("/"));
});
remarks.setUp(no, () => current?.tail.in_graph);
document.addEventListener("annotator", () => {
  showWaiting("Drawing the sample…");
  poll(false);
});
document.addEventListener("visibilitychange", () => poll());
setInterval(poll, POLL_MS);

if (annotator()) poll(false);
else {
  showWaiting("Say who you are to start");
  askName();
}
