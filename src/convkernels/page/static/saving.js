// The dialog that saves the model and its guesses.

import { call } from "./api.js";
import { $, counted, element, pause, percent, showShare, toast } from "./dom.js";
import { range } from "./quality.js";

let isFollowing = false;

export async function openSaving() {
  const state = await call("saving");
  display(state, false);
  $("saving").showModal();
  $(state.isRunning ? "saving-close" : "saving-start").focus();
  if (state.isRunning && !isFollowing) follow();
}

$("saving-start").onclick = () => follow({});

/** Show the saving until it ends. A `body` starts it. */
async function follow(body) {
  isFollowing = true;
  try {
    let state = await call("saving", body);
    for (; state.isRunning; state = await call("saving")) {
      display(state, false);
      await pause(300);
    }
    display(state, true);
    if (state.error) $("saving").showModal();
    else if (!$("saving").open) toast("The model is saved.");
  } catch (error) {
    $("saving-share").hidden = true;
    say(`The model is not saved. ${error.message}`, true);
  }
  isFollowing = false;
  if ($("saving").open) $("saving-close").focus();
}

function display({ isRunning, title, share, error, result, model, guesses, command }, hasEnded) {
  const isSaved = hasEnded && !error;
  $("saving-title").textContent = isSaved ? "The model is saved" : "Save the model";
  for (const [id, file] of [
    ["model-path", model],
    ["guesses-path", guesses],
  ]) {
    const replaces =
      file.exists && !isSaved && element("span", { className: "bad" }, " will be replaced");
    $(id).replaceChildren(element("span", {}, element("code", {}, file.path), replaces));
  }
  $("saving-start").hidden = isRunning || isSaved;
  $("saving-share").hidden = !isRunning;
  $("saving-command").hidden = !isSaved;
  $("saving-command").textContent = command;
  showShare($("saving-share"), share);
  if (isRunning) say(`${title}… You can close this and go on labelling.`);
  else if (isSaved) say(resultText(result));
  else if (hasEnded) say(`The model is not saved. ${error}`, true);
  else say("This fits a full model of your labels, and guesses the class of every other picture.");
}

function resultText({ labels, guesses, figure }) {
  const work = `It learnt from ${counted(labels, "label")}, and guessed ${counted(guesses, "picture")}.`;
  const quality = figure
    ? ` Its accuracy is ${percent(figure.accuracy)}, and likely ${range(figure)}.`
    : "";
  return `${work}${quality} To use it on new pictures:`;
}

function say(text, isBad = false) {
  $("saving-text").textContent = text;
  $("saving-text").className = isBad ? "bad" : "";
}
