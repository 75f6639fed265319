"use strict";
const IDLE_MS = 3000, RUNNING_MS = 1000;
// The codes with which a command has done its work: done, blocked, and awaiting labels.
const ENDINGS = { 0: "has finished", 3: "has finished, and the release is blocked", 4: "has finished, and needs labels", 130: "was stopped" };
const ACTIONS = {
  run: { words: "Run the pipeline", path: "/api/run" },
  "accept-drift": {
    words: "Release despite the drift…",
    path: "/api/run",
    body: { accept_drift: true },
    warning: "This run releases the graph though it has drifted. Do so only if the change is meant.",
  },
  "accept-changes": {
    words: "Accept the change…",
    path: "/api/run",
    body: { accept_changes: true },
    warning: "This run lets what changed in the sources through unchecked. Do so only if the change is meant.",
  },
  "new-round": {
    words: "Open a round…",
    path: "/api/audit/new-round",
    warning: "A round asks for a blind sample of the candidates that are not yet released, to certify many at once.",
  },
  restart: {
    words: "Restart the audit…",
    path: "/api/audit/restart",
    warning: "The repaired source is read again and gets a new sample, at a smaller risk. Stored labels still count.",
  },
};

// A part is drawn again only when it has changed, so that the focus and a selection stay.
const drawnParts = {};
function draw(id, data, children) {
  if (drawnParts[id] !== (drawnParts[id] = JSON.stringify(data))) fill($(id), children());
}

async function isConfirmed(name) {
  $("confirm-title").textContent = ACTIONS[name].words.replace("…", "?");
  $("confirm-text").textContent = ACTIONS[name].warning;
  $("reason-field").hidden = $("reason").disabled = name !== "restart";
  $("confirm").returnValue = "";
  $("confirm").showModal();
  await new Promise((resolve) => $("confirm").addEventListener("close", resolve, { once: true }));
  return $("confirm").returnValue === "yes";
}

async function act(name) {
  const action = ACTIONS[name];
  if (action.warning && !(await isConfirmed(name))) return;
  const body = name === "restart" ? { reason: $("reason").value } : (action.body ?? {});
  await attempt(() => api(action.path, {}, body), "Not started.");
  refresh();
}

function actionButton(name, isFirst, isRunning) {
  const style = isFirst ? "button primary" : "button";
  if (name === "label") return element("a", { class: style, href: url("/label") }, "Label");
  if (name === "breaches") return element("a", { class: style, href: url("/queues/breaches") }, "Review the breaches");
  return element("button", { class: style, id: name, disabled: isRunning, onclick: () => act(name) }, ACTIONS[name].words);
}

function waitingRow(work) {
  const [path, query] = work.path.split("?");
  const link = element("a", { href: url(path, Object.fromEntries(new URLSearchParams(query))) }, work.title);
  const time = work.count === 0 ? "" : duration(work.seconds);
  return element(
    "tr",
    "",
    element("th", { scope: "row" }, link, " ", work.holds_release && element("span", "chip warn", "holds the release"),
      element("p", "muted small", withCode(work.about))),
    element("td", "number", work.count === null ? "…" : count(work.count)),
    element("td", "number", time, work.rows_timed !== work.count && element("p", "muted small", `for ${work.rows_timed}`)),
  );
}

function waitingTable(waiting) {
  if (!waiting.length) return element("p", "muted", "Nothing is waiting.");
  const head = element("tr", "", element("th", "", "What"), element("th", "number", "Open"), element("th", "number", "Time"));
  return element("table", "", element("thead", "", head), element("tbody", "", waiting.map(waitingRow)));
}

function releaseFigures(release) {
  if (!release) return element("p", "muted", "There is none yet. A run makes one when the gate has passed.");
  const total = Object.values(release.triples).reduce((sum, number) => sum + number, 0);
  const figure = (name, value) => element("div", "", element("dt", "", name), element("dd", "", value));
  const when = new Date(release.date).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  return element(
    "dl",
    "figures",
    figure(when, `Release ${release.name}`),
    figure("the source's accuracy", release.accuracy),
    figure("triples", count(total)),
    figure("of them added", count(release.added)),
  );
}

function showJob({ job, is_running: isRunning }) {
  const isElsewhere = isRunning && !job?.is_running;
  $("job").hidden = !job && !isRunning;
  $("stop").hidden = !job?.is_running;
  $("job-bar").hidden = !job?.is_running;
  $("job-details").hidden = isElsewhere;
  if (isElsewhere) {
    $("job-title").textContent = "A run that was started elsewhere is going on";
    $("job-line").textContent = "The pages follow it, and you can carry on working.";
    $("job-time").textContent = "";
  } else if (job) {
    const stage = job.stage ? `stage ${job.stages_done + 1} of ${job.stages}, ${job.stage}` : "starting";
    const title = job.is_running ? `Running: ${stage}` : `${job.command} ${ENDINGS[job.exit_code] ?? "has failed"}`;
    draw("job-title", title, () => title);
    $("job-time").textContent = `${Math.floor(job.seconds / 60)}:${String(job.seconds % 60).padStart(2, "0")}`;
    $("job-bar").value = job.stages_done / job.stages;
    const saysItself = job.command.startsWith("kgmill run") && job.exit_code in ENDINGS;
    const line = saysItself ? "" : (job.log.findLast((text) => text.trim() && !text.startsWith("[")) ?? "").trim();
    draw("job-line", line, () => withCode(line));
    draw("log", job.log, () => job.log.join("\n"));
  }
}

function show(state) {
  const { headline, labels_since_audit: fresh } = state;
  $("headline").className = `banner ${headline.tone}`;
  draw("title", headline.title, () => headline.title);
  draw("summary", headline.summary, () => withCode(headline.summary));
  draw("advice", headline.advice, () => withCode(headline.advice));
  $("fresh").textContent = fresh ? `${counted(fresh, "answer")} since the last audit. The next run takes ${fresh > 1 ? "them" : "it"} in.` : "";
  draw("actions", [headline.actions, state.is_running], () => headline.actions.map((name, i) => actionButton(name, !i, state.is_running)));
  draw("waiting", state.waiting, () => waitingTable(state.waiting));
  draw("release", state.release, () => releaseFigures(state.release));
  $("report").hidden = !state.has_report;
  showJob(state);
}

let timer = null, asked = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++asked;
  let state = null;
  try {
    if (!document.hidden || mine === 1) state = await api("/api/status");
    if (state && mine === asked) show(state);
  } catch (error) {
    if (error instanceof Refusal) {
      $("headline").className = "banner bad";
      draw("title", null, () => "The workspace cannot be read");
      draw("summary", error.message, () => withCode(error.message));
    }
  }
  const isBusy = state?.is_running || state?.waiting.some((work) => work.count === null);
  if (mine === asked) timer = setTimeout(refresh, isBusy ? RUNNING_MS : IDLE_MS);
}

$("stop").addEventListener("click", () => attempt(() => api("/api/run/stop", {}, {}), "Not stopped."));
document.addEventListener("visibilitychange", refresh);
refresh();
