// The panel that says how good the model is, and whether more labels help.

import { $, counted, number, percent } from "./dom.js";

const NOTABLE = 0.05; // a gap in accuracy that is worth a sentence
const VERDICTS = {
  unproven: "No sign yet that labels help",
  helping: "More labels still help",
  slowing: "More labels help a little",
  settled: "The guesses have settled",
};

export const range = ({ low, high }) => `${Math.round(100 * low)} to ${percent(high)}`;

export function showQuality({ figure, trend, canGuess, checksNeeded }) {
  $("figure").hidden = $("gauge").hidden = !figure;
  $("check").hidden = !canGuess;
  $("check").textContent = figure ? "Narrow the range" : "Label them now";
  $("verdict").textContent = trend ? VERDICTS[trend.verdict] : "";
  $("verdict").className = trend?.verdict ?? "";
  $("change").textContent = trend ? changeText(trend) : "";
  if (!figure) {
    $("basis").textContent = canGuess
      ? `The accuracy is known after ${counted(checksNeeded, "more random check")}.`
      : "Label two classes and a few random checks to see the accuracy.";
    return;
  }
  $("accuracy").textContent = percent(figure.accuracy);
  $("interval").textContent = `likely ${range(figure)}`;
  $("interval").title = "A 95% interval";
  Object.assign($("band").style, {
    left: percent(figure.low),
    width: percent(figure.high - figure.low),
  });
  $("mark").style.left = percent(figure.accuracy);
  $("basis").textContent = basisText(figure);
}

function basisText({ accuracy, low, checks, skipped, with_relatives, baseline }) {
  const skips = skipped ? `, and ${number(skipped)} skipped` : "";
  const sentences = [`From ${counted(checks, "random check")}${skips}.`];
  if (with_relatives - accuracy >= NOTABLE) {
    sentences.push(
      `That is for new scenes; for more of the known ones it is ${percent(with_relatives)}.`,
    );
  }
  if (baseline >= low && baseline > 0.6) {
    sentences.push(`Always guessing one class gets ${percent(baseline)}.`);
  }
  return sentences.join(" ");
}

function changeText({ labels, changed }) {
  return `The last ${counted(labels, "label")} changed ${percent(changed)} of the guesses.`;
}
