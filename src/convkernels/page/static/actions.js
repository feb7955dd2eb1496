// What the user can do. Each action waits its turn, and tells of any failure.

import { call, inTurn } from "./api.js";
import { classNames, keyOf, showClasses } from "./classes.js";
import { $, alarm, counted, number, toast } from "./dom.js";
import { advance, draw, framed, grid, nodeOf, show, targets } from "./grid.js";
import { showQuality } from "./quality.js";
import { accepted, filters, isQueue, showFilters, unanswered, view } from "./views.js";

const QUEUE = 12; // cards
const isNarrow = () => matchMedia("(max-width: 760px)").matches;
const pageSize = () =>
  (matchMedia("(min-width: 1200px) and (min-height: 720px)").matches ? 2 : 1) * QUEUE;

const history = []; // this tab's changes, so that undo never takes back another tab's
let isUnsaved = false; // whether the alarm is about a label, which only a saved one clears
let isTurning = false; // whether a confirmed page is being replaced

async function request(address, body) {
  const result = await call(address, body);
  const { classes, labelled, pictures } = (view.summary = result.summary);
  showClasses(classes, label, openRenaming);
  showQuality(view.summary);
  showFilters(open);
  $("progress").textContent = `${number(labelled)} of ${number(pictures)} labelled`;
  if (!isUnsaved) alarm();
  return result;
}

/** Send a change. Return its result, or null if it isn't saved. */
async function change(address, body) {
  try {
    const result = await request(address, body);
    isUnsaved = false;
    alarm();
    return result;
  } catch (error) {
    isUnsaved = true;
    alarm(`Not saved. ${error.message}`);
    return null;
  } finally {
    $("saved").textContent = isUnsaved ? "" : "Labels saved";
  }
}

function looking(work) {
  return inTurn(() => work().catch((error) => isUnsaved || alarm(error.message)));
}

async function load(name, label, start) {
  const inQueue = name === "next" || name === "checks";
  const result = inQueue
    ? await request("questions", { pending: [], count: QUEUE, onlyChecks: name === "checks" })
    : await request("page", { view: name, label, start, count: pageSize() });
  Object.assign(view, { name, label, start: result.start ?? 0, total: result.total ?? 0 });
  showFilters(open);
  $("grid").classList.toggle("dense", result.cards.length > QUEUE);
  show(result.cards);
}

/** Open a view. Without a class, take the next one that has pictures. */
export function open(name, label) {
  return looking(async () => {
    if (label === undefined) {
      const all = filters(name);
      const at = name === view.name ? all.findIndex(([each]) => each === view.label) + 1 : 0;
      const order = [...all.slice(at), ...all.slice(0, at)];
      label = (order.find(([, count]) => count > 0) ?? order[0] ?? [null])[0];
    }
    await load(name, label, 0);
    scrollTo(0, 0);
  });
}

/** Turn the page. The cards that were answered have left the list. */
export function turn(step) {
  return looking(async () => {
    if (isQueue() || $(step > 0 ? "following" : "previous").disabled) return;
    const stays = (card) => !card.isDone || (view.name === "labelled" && card.label === view.label);
    const staying = grid.cards.filter(stays);
    const start = step > 0 ? view.start + staying.length : Math.max(view.start - pageSize(), 0);
    await load(view.name, view.label, start);
    scrollTo(0, 0);
  });
}

/** Put new questions in the place of the answered ones, and update the others' guesses. */
async function refill() {
  const staying = grid.cards.filter((card) => !card.isDone);
  const body = {
    pending: staying,
    count: QUEUE - staying.length,
    onlyChecks: view.name === "checks",
  };
  const { pending, cards } = await request("questions", body);
  staying.forEach((card, k) => {
    if (card.isSaving) return;
    card.isOverdue = card.isCheck && history.length - (card.shownAt ??= history.length) > 2 * QUEUE;
    // A card whose version is new was answered in another tab.
    if (card.version === pending[k].version) card.guess = pending[k].guess;
    else card.isDone = true;
  });
  const before = framed();
  const kept = grid.cards.map((card) => (card.isDone ? cards.shift() : card));
  grid.cards = [...kept, ...cards].filter(Boolean);
  if (grid.cards.includes(before)) grid.cursor = grid.cards.indexOf(before);
  grid.selected = new Set(
    grid.cards.map((card) => card.row).filter((row) => grid.selected.has(row)),
  );
  draw();
  if (staying.some((card) => card.isDone && !card.isSaving)) await refill();
}

/** Catch up with other tabs. */
export function refresh() {
  const nothing = { pending: [], count: 0, onlyChecks: true };
  return looking(() => (isQueue() ? refill() : request("questions", nothing)));
}

/** Give each card the label `answerOf(card)`. Null skips it. */
function answer(cards, answerOf) {
  if (cards.length === 0) return;
  const places = cards.map((card) => grid.cards.indexOf(card));
  const [seen, from] = [cards.map((card) => ({ ...card })), { ...view }];
  cards.forEach((card) => Object.assign(card, { answer: answerOf(card), isSaving: true }));
  const sent = cards.map((card) => ({ ...card, guess: card.isDone ? null : card.guess }));
  grid.selected.clear();
  advance();
  draw(true);
  return looking(async () => {
    const result = await change("answer", { cards: sent });
    cards.forEach((card) => (card.isSaving = false));
    if (result) {
      cards.forEach((card, k) => Object.assign(card, result.cards[k], { isDone: true }));
      history.push({ change: result.change, seen, places, from });
      const stale = result.stale.length;
      if (stale)
        toast(
          `${counted(stale, "picture")} had just been labelled elsewhere, and kept that label.`,
        );
    } else if (grid.cards.includes(cards[0])) grid.cursor = grid.cards.indexOf(cards[0]);
    $("undo").disabled = history.length === 0;
    draw();
    if (result && isQueue()) await refill();
  });
}

export const label = (name) => answer(targets(), () => name);
export const skip = () => answer(targets(), () => null);
export const acceptGuess = (card) => answer([card], () => card.guess);
export const accept = () => answer(targets().filter(accepted), accepted);

/** Confirm a page of guesses, but never one that the user can't have seen. */
export function confirm() {
  if (view.name !== "guesses" || isTurning || !grid.cards.length) return;
  if ($("viewer").open) return $("viewer").close();
  const floor = isNarrow() ? $("classes").getBoundingClientRect().top : innerHeight;
  if ($("grid").getBoundingClientRect().bottom > floor) return $("pager").scrollIntoView();
  const images = unanswered().map((card) => nodeOf(card).firstChild);
  if (images.some((image) => !image.complete)) return toast("Some pictures are still loading.");
  answer(
    unanswered().filter((_, k) => images[k].naturalWidth > 0),
    accepted,
  );
  isTurning = true;
  looking(async () => {
    if (!isUnsaved) await load(view.name, view.label, view.start);
    scrollTo(0, 0);
  }).then(() => (isTurning = false));
}

export function undo() {
  return looking(async () => {
    const last = history.at(-1);
    if (!last) return toast("There is nothing to undo.");
    const result = await change("undo", { change: last.change });
    if (!result) return;
    history.pop();
    $("undo").disabled = history.length === 0;
    const { name, label, start } = last.from;
    if (!last.seen || name !== view.name || !isQueue()) await load(name, label, start);
    if (isQueue()) putBack(last, result.rows);
    grid.cursor = Math.max(
      grid.cards.findIndex((card) => result.rows.includes(card.row)),
      0,
    );
    draw(true);
    const count = result.rows.length;
    toast(count ? `Undone for ${counted(count, "picture")}.` : "That has changed again since.");
  });
}

function putBack({ seen = [], places }, rows) {
  seen.forEach((card, k) => {
    if (!rows.includes(card.row) || grid.cards.some((each) => each.row === card.row)) return;
    grid.cards.splice(places[k], grid.cards.length < QUEUE ? 0 : 1, card);
  });
}

/** Add a class. If there is one of that name, label with it. */
export function nameClass(name) {
  if (classNames().includes(name)) return label(name);
  return looking(async () => {
    try {
      name = (await request("add", { name })).name;
    } catch (error) {
      if (!error.isAboutInput) throw error;
      return toast(error.message);
    }
    toast(
      keyOf(name)
        ? `Press ${keyOf(name)} to label a picture as ${name}.`
        : `Click ${name} to use it.`,
    );
    draw();
  });
}

function openRenaming(old) {
  $("rename-name").value = old;
  $("rename-error").textContent = "";
  $("renaming").showModal();
  $("rename-name").select();
  $("rename-form").onsubmit = (event) => {
    event.preventDefault();
    looking(async () => {
      try {
        const result = await request("rename", { old, name: $("rename-name").value });
        if (result.labels) history.push({ change: result.change, from: { ...view } });
        $("undo").disabled = history.length === 0;
        $("renaming").close();
        await load(view.name, view.label === old ? result.name : view.label, 0);
      } catch (error) {
        $("rename-error").textContent = error.message;
      }
    });
  };
}
