// The classes: their colours, their keys and their buttons.

import { $, element, number } from "./dom.js";

const KEYS = "1234567890";
const HUES = [260, 30, 155, 310, 80, 205, 355, 125, 285, 55];
let names = [];

export const classNames = () => names;
export const keyOf = (name) => KEYS[names.indexOf(name)];
export const classOfKey = (key) => names[KEYS.indexOf(key)];

/** Give `node` the class's hue. */
export function tinted(node, name) {
  node.style.setProperty("--hue", HUES[Math.max(names.indexOf(name), 0) % HUES.length]);
  return node;
}

function button(name, onLabel) {
  const key = element("kbd", {}, keyOf(name) ?? "");
  const made = element("button", { className: "class", title: name, onclick: () => onLabel(name) });
  made.append(key, element("span", { className: "name" }, name));
  return tinted(made, name);
}

export function showClasses(classes, onLabel, onRename) {
  const latest = classes.map((each) => each.name);
  // Buttons are rebuilt only if they must be, since that would swallow a click in progress.
  if (JSON.stringify(latest) !== JSON.stringify(names)) {
    names = latest;
    const rows = names.map((name) => {
      const labelling = button(name, onLabel);
      labelling.append(element("span", { className: "count" }));
      const title = `Rename ${name}`;
      const settings = {
        className: "rename",
        title,
        ariaLabel: title,
        onclick: () => onRename(name),
      };
      return element("div", {}, labelling, element("button", settings, "✎"));
    });
    $("class-list").replaceChildren(...rows);
    $("viewer-classes").replaceChildren(...names.map((name) => button(name, onLabel)));
    $("class-names").replaceChildren(...names.map((value) => element("option", { value })));
  }
  $("class-list")
    .querySelectorAll(".count")
    .forEach((count, k) => (count.textContent = number(classes[k].labelled)));
}
