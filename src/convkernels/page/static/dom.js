// Small helpers. Names reach the page only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const number = (count) => count.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Show a share from 0 to 1 on a progress bar. At either end, the work has no known length. */
export function showShare(bar, share) {
  if (share > 0 && share < 1) bar.value = share;
  else bar.removeAttribute("value");
}

let toastTimer;

/** Say something in passing. */
export function toast(text) {
  $("toast").textContent = text;
  $("toast").classList.add("shown");
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").classList.remove("shown"), 2000 + 40 * text.length);
}

/** Say what went wrong, until it is put right. With no text, say nothing. */
export function alarm(text = "") {
  $("alarm").textContent = text;
  $("alarm").hidden = !text;
  if (text) $("viewer").close(); // it would hide the alarm
}
