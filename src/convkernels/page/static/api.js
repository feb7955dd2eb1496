// Requests to the server. Addresses are relative, so they carry the token.

const GONE =
  "The server doesn't answer. Start convkernels label again, and it resumes from the last saved label.";

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.isAboutInput = status === 400;
  }
}

/** GET, or with a body POST. */
export async function call(address, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const response = await fetch(address, options).catch(() => null);
  if (!response || response.status === 403) throw new Refusal(GONE);
  const result = await response.json().catch(() => null);
  if (response.ok && result) return result;
  throw new Refusal(result?.error ?? "The server failed. Its terminal says why.", response.status);
}

let last = Promise.resolve();
let waiting = 0;

/** Run `work` after all earlier work, so that quick keys take effect in their order. */
export function inTurn(work) {
  waiting += 1;
  document.body.ariaBusy = "true";
  last = last.then(work).catch(reportError);
  last = last.then(() => {
    waiting -= 1;
    document.body.ariaBusy = String(waiting > 0);
  });
  return last;
}
