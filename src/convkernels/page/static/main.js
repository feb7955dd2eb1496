// Starts the page, and binds its keys and buttons.

import {
  accept,
  acceptGuess,
  confirm,
  label,
  nameClass,
  open,
  refresh,
  skip,
  turn,
  undo,
} from "./actions.js";
import { call, inTurn } from "./api.js";
import { classNames, classOfKey } from "./classes.js";
import { $, alarm, pause, showShare, toast } from "./dom.js";
import { columns, framed, grid, move, select, toggle } from "./grid.js";
import { openSaving } from "./saving.js";
import { showLarge, showView } from "./views.js";

function enlarge() {
  if ($("viewer").open) return $("viewer").close();
  if (!framed()) return;
  select([]); // only the picture in view may be labelled
  $("viewer").showModal();
  $("viewer").focus();
  showLarge();
}

const save = () =>
  $("save-button").disabled || inTurn(() => openSaving().catch((error) => alarm(error.message)));
const help = () => $("help").showModal();

// Keys for the picture in view, which may be held down only if they change no label.
const MOVES = {
  arrowleft: () => -1,
  arrowright: () => 1,
  arrowup: () => -columns(),
  arrowdown: () => columns(),
};
const PICTURE_KEYS = { enter: accept, s: skip, z: undo, v: enlarge };
const DESK_KEYS = {
  " ": () => toggle(framed()),
  a: () => select(grid.cards),
  escape: () => select([]),
  n: () => $("class-name").focus(),
  l: () => open("next"),
  g: () => open("guesses"),
  r: () => open("review"),
  b: () => open("labelled"),
  c: () => open("checks"),
  m: save,
  "?": help,
  pageup: () => turn(-1),
  pagedown: () => turn(1),
};

function actionOf(event) {
  const [key, isLarge] = [event.key.toLowerCase(), $("viewer").open];
  if (event.target.closest("dialog[open]:not(#viewer)") || event.altKey) return null;
  if (event.target.matches("input")) return key === "escape" ? () => $("grid").focus() : null;
  if (event.target.matches("button") && (key === "enter" || key === " ")) return null;
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.shiftKey ? undo : null;
  if (key in MOVES) return () => move(MOVES[key](), event.shiftKey && !isLarge);
  if (key === "enter" && event.shiftKey) return confirm;
  // By its place too, since some keyboards have their digits under Shift.
  const name = classOfKey(/^\d$/.test(key) ? key : event.code.match(/^Digit(\d)$/)?.[1]);
  if (name !== undefined) return () => label(name);
  return PICTURE_KEYS[key] ?? (isLarge ? null : DESK_KEYS[key]);
}

function bind() {
  addEventListener("keydown", (event) => {
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  });
  // After a click, Enter and Space belong to the pictures again.
  addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button || event.detail === 0 || button.form) return;
    (button.closest("#viewer") ?? $("grid")).focus({ preventScroll: true });
  });
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.onclose = () => $("grid").focus({ preventScroll: true });
  }
  addEventListener("focus", refresh);
  addEventListener("beforeunload", (event) => {
    if (grid.cards.some((card) => card.isSaving)) event.preventDefault();
  });

  const buttons = {
    accept,
    skip,
    enlarge,
    undo,
    confirm,
    "save-button": save,
    "help-button": help,
  };
  for (const [id, action] of Object.entries(buttons)) $(id).onclick = () => action();
  for (const tab of $("tabs").children) tab.onclick = () => open(tab.dataset.view);
  $("check").onclick = () => open("checks");
  $("previous").onclick = () => turn(-1);
  $("following").onclick = () => turn(1);
  $("rename-cancel").onclick = () => $("renaming").close();
  $("grid").ondblclick = (event) => event.target.matches("img") && enlarge();
  $("grid").addEventListener("accepted", (event) => acceptGuess(event.detail));

  const typed = () => $("class-name").value.trim();
  $("class-name").oninput = () => {
    $("class-submit").textContent = classNames().includes(typed()) ? "Label" : "Add";
  };
  $("new-class").onsubmit = (event) => {
    event.preventDefault();
    if (!typed()) return $("grid").focus();
    nameClass(typed());
    $("new-class").reset();
    $("class-name").oninput();
    $("grid").focus({ preventScroll: true });
  };
}

async function start() {
  let status = await call("status");
  document.title = `${status.folder} · convkernels`;
  $("folder").textContent = $("opening-folder").textContent = status.folder;
  $("saved").title = status.labels;
  for (; !status.isReady; status = await call("status")) {
    if (status.error) throw new Error(status.error);
    $("opening-title").textContent = status.title;
    showShare($("opening-share"), status.share);
    await pause(250);
  }
  $("grid").addEventListener("drawn", showView);
  await open("next", null);
  bind();
  $("opening").hidden = true;
  $("desk").hidden = false;
  $("undo").disabled = true;
  $(classNames().length ? "grid" : "class-name").focus({ preventScroll: true });
  if (status.notes.length) toast(status.notes.join(" "));
}

start().catch((error) => {
  $("opening").hidden = true;
  alarm(error.message);
});
