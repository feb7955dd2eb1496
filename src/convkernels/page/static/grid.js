// The cards on show, the framed one and the selection. It sends nothing to the server.

import { tinted } from "./classes.js";
import { $, element } from "./dom.js";

const TINY = 64; // pixels a side, up to which a picture is enlarged without smoothing

export const grid = { cards: [], cursor: 0, selected: new Set() };

export const framed = () => grid.cards[grid.cursor];
export const nodeOf = (card) => $(`card-${card.row}`);

/** The cards that a label would go to. */
export function targets() {
  const selected = grid.cards.filter((card) => grid.selected.has(card.row));
  return (selected.length ? selected : [framed()]).filter((card) => card && !card.isSaving);
}

export function show(cards) {
  Object.assign(grid, { cards, cursor: 0 });
  grid.selected.clear();
  draw();
}

export function move(step, selecting) {
  const place = grid.cursor + step;
  if (place < 0 || place >= grid.cards.length) return;
  if (selecting) grid.selected.add(framed().row).add(grid.cards[place].row);
  grid.cursor = place;
  draw(true);
}

export const columns = () => getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;

export function toggle(card) {
  if (card && !grid.selected.delete(card.row)) grid.selected.add(card.row);
  draw();
}

export function select(cards) {
  grid.selected = new Set(cards.map((card) => card.row));
  draw();
}

/** Move the frame to the next card that still waits for an answer. */
export function advance() {
  const order = grid.cards.map((_, k) => (grid.cursor + k) % grid.cards.length);
  const waiting = order.find((k) => !grid.cards[k].isSaving && !grid.cards[k].isDone);
  grid.cursor = waiting ?? order[1] ?? 0;
}

export function draw(follow = false) {
  grid.cursor = Math.max(Math.min(grid.cursor, grid.cards.length - 1), 0);
  const nodes = grid.cards.map((card) => nodeOf(card) ?? made(card));
  // Nodes that stay are left in place, so that they neither flicker nor lose a click.
  [...$("grid").children].filter((node) => !nodes.includes(node)).forEach((node) => node.remove());
  nodes.forEach((node, k) => {
    if ($("grid").children[k] !== node) $("grid").insertBefore(node, $("grid").children[k] ?? null);
    const card = grid.cards[k];
    node.classList.toggle("framed", k === grid.cursor);
    node.classList.toggle("done", Boolean(card.isSaving || card.isDone));
    node.ariaSelected = String(grid.selected.has(card.row));
    const [holder, latest] = [
      node.querySelector(".tags"),
      element("div", { className: "tags" }, ...tags(card)),
    ];
    if (!holder.isEqualNode(latest)) holder.replaceWith(latest);
  });
  $("grid").classList.toggle("selecting", grid.selected.size > 0);
  $("grid").setAttribute("aria-activedescendant", nodes[grid.cursor]?.id ?? "");
  if (follow) nodes[grid.cursor]?.scrollIntoView({ block: "nearest" });
  $("grid").dispatchEvent(new Event("drawn"));
}

export function tags(card) {
  const tag = (className, text) => element("span", { className: `tag ${className}` }, text);
  const label = card.isSaving ? card.answer : card.label;
  const isAnswered = card.isSaving || card.isDone;
  return [
    label && tinted(tag("label", label), label),
    isAnswered && !label && tag("plain", "skipped"),
    !isAnswered && card.guess && tinted(tag("guess", `${card.guess}?`), card.guess),
    !isAnswered && card.isCheck && tag(card.isOverdue ? "overdue" : "plain", "random check"),
  ].filter(Boolean);
}

export function load(image, card, size) {
  image.onload = () => image.classList.toggle("tiny", image.naturalWidth <= TINY);
  image.alt = card.name;
  image.src = `pictures/${card.row}/${size}`;
  return image;
}

function made(card) {
  const copies = {
    className: "copies",
    title: `${card.copies} identical files, which share a label`,
  };
  const node = element(
    "div",
    { id: `card-${card.row}`, className: "card", role: "option", title: card.name },
    load(element("img", { draggable: false }), card, "small"),
    card.copies > 1 && element("span", copies, `×${card.copies}`),
    element("div", { className: "tags" }),
  );
  node.onclick = (event) => {
    const place = grid.cards.findIndex((each) => each.row === card.row);
    if (event.target.matches(".guess")) {
      return $("grid").dispatchEvent(new CustomEvent("accepted", { detail: grid.cards[place] }));
    }
    const [from, to] = [Math.min(place, grid.cursor), Math.max(place, grid.cursor)];
    grid.cursor = place;
    if (!event.shiftKey) return toggle(card);
    grid.cards.slice(from, to + 1).forEach((each) => grid.selected.add(each.row));
    draw();
  };
  return node;
}
