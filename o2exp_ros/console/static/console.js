// Names reach the page only as text, never as HTML.
const $ = (selector, root = document) => root.querySelector(selector);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const PICTURE_MS = 100;

let mission = null;
let paused = false;
let shown = 0; // the number of the picture on the screen
let frozen = null; // while teaching: the picture's number, and its boxes in shares of it
let problems = [];
let connected = true;
let messageTimer;

function say(text, isError = false) {
  Object.assign($("#message"), { textContent: text, hidden: false, className: isError ? "error" : "" });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("#message").hidden = true), isError ? 12000 : 5000);
}

async function ask(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, post);
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

async function act(path, body) {
  try {
    say((await (await ask(path, body)).json()).message);
    await showMission();
    return true;
  } catch (error) {
    say(error.message, true);
    return false;
  }
}

const review = (action, ...args) => act("/api/review", { action, arguments: args });

function onSubmit(form, handle) {
  form.onsubmit = (event) => {
    event.preventDefault();
    handle($("input", form));
  };
}

// Redraws a part only when it has changed, so that what someone is typing or choosing stays.
function redraw(element, facts, children) {
  const text = JSON.stringify(facts);
  if (element.dataset.facts !== text) element.replaceChildren(...children());
  element.dataset.facts = text;
}

function cropTile(crop) {
  const tile = make("div");
  const remove = make("button", { textContent: "×", title: `Remove sample ${crop.key}` });
  remove.onclick = () => review("remove", crop.key);
  tile.append(make("img", { src: crop.url, alt: `Sample ${crop.key}`, loading: "lazy" }), remove);
  if (crop.caption) tile.append(make("span", { textContent: crop.caption }));
  return tile;
}

function fillCard(card, info) {
  const isNew = info.standing === "not reviewed";
  card.classList.toggle("new", isNew);
  $(".name", card).textContent = info.name;
  $(".standing", card).textContent = isNew ? "NEW: not reviewed" : info.standing;
  $(".facts", card).textContent = `Tracks: ${info.count}` + (info.first ? `, first seen at ${info.first}` : "");
  redraw($(".crops", card), info.crops, () => info.crops.map(cropTile));
  const accept = (name) => make("button", { textContent: `${name}?`, title: `Name it ${name}`, onclick: () => review("rename", info.name, name) });
  redraw($(".suggestions", card), [info.name, info.suggestions], () => (info.suggestions.length ? ["Suggested:", ...info.suggestions.map(accept)] : []));
  const others = mission.classes.filter((other) => other.id !== info.id).map((other) => other.name);
  const merge = $("select", card);
  redraw(merge, others, () => [new Option("Merge into…", ""), ...others.map((name) => new Option(name, name))]);
  merge.onchange = () => review("merge", info.name, merge.value).then(() => (merge.value = ""));
  onSubmit($("form", card), async (input) => (await review("rename", info.name, input.value)) && (input.value = ""));
  Object.assign($(".approve", card), { hidden: !isNew, onclick: () => review("approve", info.name) });
  $(".reject", card).onclick = () => review("reject", info.name);
}

async function showMission() {
  const before = mission;
  mission = await (await ask("/api/mission")).json();
  $("#title").textContent = mission.site || mission.folder;
  $("main").classList.toggle("diving", mission.live);
  for (const element of document.querySelectorAll(".live")) element.hidden = !mission.live;
  Object.assign($("#undo"), { disabled: !mission.undo, title: mission.undo ?? "" });
  $("#site select").hidden = mission.live || mission.recordings.length < 2;
  redraw($("#site select"), mission.recordings, () => mission.recordings.map((name) => new Option(name, name)));
  $("#rollback").disabled = mission.earlier_model === null;
  if (mission.transect !== before?.transect) {
    Object.assign($("#transect input"), { value: mission.transect ?? "", readOnly: Boolean(mission.transect) });
    $("#transect button").textContent = mission.transect ? "End the transect" : "Start the transect";
  }
  const cards = mission.classes.map((info) => {
    const card = $(`#class-${info.id}`) ?? $("#card").content.firstElementChild.cloneNode(true);
    card.id = `class-${info.id}`;
    card.style.order = info.count || info.crops.length ? -info.id - 1 : 0; // the newest first, the unseen last
    fillCard(card, info);
    if (!card.isConnected) $("#cards").prepend(card);
    return card;
  });
  for (const card of [...$("#cards").children]) if (!cards.includes(card)) card.remove();
}

function showAlerts() {
  const alerts = connected ? problems : [{ title: "No connection to o2exp", detail: "What is shown is out of date." }];
  redraw($("#alerts"), alerts, () =>
    alerts.map((alert) => {
      const line = make("p");
      line.append(make("b", { textContent: alert.title }), alert.detail);
      return line;
    }),
  );
}

async function showStatus() {
  const status = await (await ask("/api/status")).json();
  const seconds = Math.max(0, Math.round(status.next_update));
  const countdown = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  $("#depth").textContent = status.depth !== null ? `${status.depth.toFixed(1)} m` : "–";
  $("#fps").textContent = status.fps ?? "–";
  $("#next-update").textContent = status.updating ? "running" : status.next_update !== null ? countdown : "–";
  $("#update").textContent = [status.skipping, status.update].filter(Boolean).join("; ");
  $("#pause").textContent = (paused = status.paused) ? "Resume sampling" : "Pause sampling";
  problems = status.alerts;
}

async function display(response) {
  const picture = $("#picture");
  const old = picture.src;
  picture.src = URL.createObjectURL(await response.blob());
  URL.revokeObjectURL(old);
}

async function showPicture() {
  const response = await ask("/picture");
  if (response.status === 204 || frozen) return;
  shown = Number(response.headers.get("Picture-Number"));
  await display(response);
}

function setFrozen(value) {
  frozen = value;
  $("#screen").classList.toggle("frozen", Boolean(value));
  $("#watching").hidden = Boolean(value);
  $("#teaching").hidden = !value;
  $("#boxes").replaceChildren();
}

$("#freeze").onclick = async () => {
  setFrozen({ picture: shown, boxes: [] });
  try {
    await display(await ask("/api/freeze", { picture: shown }));
  } catch (error) {
    setFrozen(null);
    say(error.message, true);
  }
};

$("#boxes").onpointerdown = (down) => {
  if (!frozen) return;
  const area = $("#boxes");
  const frame = area.getBoundingClientRect();
  const share = (value) => Math.min(Math.max(value, 0), 1);
  const at = (event) => [share((event.clientX - frame.left) / frame.width), share((event.clientY - frame.top) / frame.height)];
  const outline = area.appendChild(make("div"));
  const draw = (event) => {
    const [[ax, ay], [bx, by]] = [at(down), at(event)];
    const box = [Math.min(ax, bx), Math.min(ay, by), Math.max(ax, bx), Math.max(ay, by)];
    outline.style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((value) => `${100 * value}%`).join(" ");
    return box;
  };
  draw(down);
  area.setPointerCapture(down.pointerId);
  area.onpointermove = draw;
  area.onpointerup = (event) => {
    area.onpointermove = area.onpointerup = null;
    const box = draw(event);
    if (Math.min(box[2] - box[0], box[3] - box[1]) < 0.01) return outline.remove();
    frozen.boxes.push(...box);
    $("#taught").focus();
  };
};

onSubmit($("#teaching"), async (input) => (await act("/api/teach", { ...frozen, name: input.value })) && setFrozen(null));
onSubmit($("#site"), (input) => {
  const recording = $("#site select").hidden ? "" : $("#site select").value;
  act("/api/review", { action: "site", arguments: [input.value], recording });
});
onSubmit($("#transect"), (input) => (mission.transect ? review("end_transect") : review("start_transect", input.value)));
$("#thaw").onclick = () => setFrozen(null);
$("#pause").onclick = () => act("/api/pause", { paused: !paused });
$("#undo").onclick = () => review("undo");
$("#rollback").onclick = () => review("rollback");

// A hidden tab asks for nothing.
async function repeat(work, ms, wanted = () => true) {
  for (;;) {
    const pause = sleep(ms);
    if (!document.hidden && wanted()) {
      connected = await work().then(() => true, (error) => !(error instanceof TypeError));
      showAlerts();
    }
    await pause;
  }
}

repeat(showMission, 3000);
repeat(showStatus, 1000, () => mission?.live);
repeat(showPicture, PICTURE_MS, () => mission?.live && !frozen);
