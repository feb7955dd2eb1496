// Which pictures are on show, and the words and buttons around them.

import { tinted } from "./classes.js";
import { $, counted, element, number } from "./dom.js";
import { framed, grid, load, tags, targets } from "./grid.js";

/** `name` is next, checks, guesses, review or labelled. A `label` of null means the skipped. */
export const view = { name: "next", label: null, start: 0, total: 0, summary: null };

export const isQueue = () => view.name === "next" || view.name === "checks";
export const unanswered = () => grid.cards.filter((card) => !card.isSaving && !card.isDone);

/** The classes that the view can show, each with its count. */
export function filters(name = view.name) {
  const { classes, skipped } = view.summary;
  if (name === "guesses") return classes.map((each) => [each.name, each.guessed]);
  if (name !== "labelled") return [];
  return [
    ...classes.map((each) => [each.name, each.labelled]),
    ...(skipped ? [[null, skipped]] : []),
  ];
}

export function showFilters(onChoose) {
  const buttons = filters().map(([label, count]) => {
    const name = element("span", { className: "name" }, label ?? "Skipped");
    const button = element("button", { onclick: () => onChoose(view.name, label) }, name);
    button.append(element("span", { className: "count" }, number(count)));
    button.ariaCurrent = String(label === view.label);
    return label === null ? button : tinted(button, label);
  });
  $("filters").replaceChildren(
    ...(view.name === "guesses" && !view.summary.canGuess ? [] : buttons),
  );
  const current = $("filters").querySelector("[aria-current=true]");
  if (current) $("filters").scrollLeft = current.offsetLeft - $("filters").clientWidth / 3;
}

export function showView() {
  const [chosen, isEmpty] = [targets(), grid.cards.length === 0];
  $("desk").dataset.view = view.name;
  for (const tab of $("tabs").children) {
    tab.ariaCurrent = String(tab.dataset.view === (isQueue() ? "next" : view.name));
  }
  $("hint").textContent = isEmpty ? "" : hint();
  $("empty").hidden = !isEmpty;
  if (isEmpty) emptyText().forEach((text, k) => ($("empty").children[k].textContent = text));

  $("accept").firstChild.textContent = view.name === "review" ? "Keep" : "Accept";
  $("accept").disabled = !chosen.some(accepted);
  $("skip").firstChild.textContent = chosen.some((card) => card.label) ? "Unlabel" : "Skip";
  $("skip").disabled = $("enlarge").disabled = isEmpty;
  $("save-button").disabled = !view.summary.canGuess;

  const [end, left] = [view.start + grid.cards.length, unanswered().length];
  $("pager").hidden = isQueue() || isEmpty;
  $("range").textContent = `${number(view.start + 1)} to ${number(end)} of ${number(view.total)}`;
  $("previous").disabled = view.start === 0;
  $("following").disabled = end >= view.total;
  $("confirm").hidden = view.name !== "guesses";
  $("confirm").firstChild.textContent = left ? `Confirm ${left} as ${view.label}` : "Next page";
  if ($("viewer").open) showLarge();
}

/** The label that Enter gives: the card's own in a review, and otherwise the guess. */
export const accepted = (card) =>
  !card.isDone && (view.name === "review" ? card.label : card.guess);

export function showLarge() {
  const card = framed();
  if (!card) return $("viewer").close();
  if ($("large").dataset.row !== String(card.row)) {
    // A new element, so that the last picture never stands in for one that is still loading.
    $("large").replaceWith(load(element("img", { id: "large" }), card, "large"));
    $("large").dataset.row = card.row;
  }
  $("viewer-caption").replaceChildren(
    element("span", { className: "name" }, card.name),
    ...tags(card),
  );
}

function hint() {
  const { classes, canGuess } = view.summary;
  if (grid.selected.size)
    return `${counted(grid.selected.size, "picture")} selected. Choose a class.`;
  if (view.name === "checks")
    return "Random pictures only. Each one narrows the range of the accuracy.";
  if (view.name === "guesses")
    return "The surest come first. Correct any that are wrong, then confirm the rest.";
  if (view.name === "review") return "The other labels contradict these. Many are only hard cases.";
  if (view.name === "labelled") return "The latest come first. Choose a class to change a label.";
  if (classes.length === 0)
    return "These pictures span the folder. Start by naming the classes you see.";
  if (grid.cards.some((card) => card.isOverdue))
    return "The accuracy waits for the marked check. Label it, or skip it.";
  if (!canGuess)
    return "Press a class's number to label the framed picture, or click several first.";
  return "The pictures most worth labelling, with random checks among them.";
}

function emptyText() {
  const { canGuess, open, skipped } = view.summary;
  if (view.name === "labelled")
    return ["Nothing here yet", "The pictures that you label appear here."];
  if (view.name === "next") {
    const title = skipped
      ? `All labelled, but for ${number(skipped)} skipped`
      : "Every picture is labelled";
    return [title, "Review the labels that look wrong, then save the model."];
  }
  if (!canGuess) return ["No guesses yet", "Label pictures of two classes first."];
  if (view.name === "checks")
    return ["No checks are left", "The range is as narrow as this folder allows."];
  if (view.name === "review") return ["No label looks wrong", "Look again once there are more."];
  return [`No more guesses of ${view.label}`, open ? "Try another class." : "No picture is left."];
}
