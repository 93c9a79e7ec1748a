// Keeps a page current, and saves a few taps. Every page also works without it.
"use strict";

const POLL_MS = 1000;
const REDRAW_MS = 60000; // for charts, and for times such as "5 minutes ago"

const isInUse = (region) =>
  region.querySelector("details[open], [data-edited], :is(input, select, textarea):focus") !== null;

// Replace each live region by its fresh copy. Gives false if one had to be left, since somebody is working in it.
async function redraw() {
  const response = await fetch(location.href, { headers: { "X-Redraw": "1" }, signal: AbortSignal.timeout(10000) });
  if (!response.ok || response.redirected) return true;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  let whole = true;
  for (const region of document.querySelectorAll("[data-live]")) {
    const copy = fresh.getElementById(region.id);
    if (!copy || copy.isEqualNode(region)) continue;
    if (isInUse(region)) {
      whole = false;
      continue;
    }
    const focused = region.contains(document.activeElement) && document.activeElement.getAttribute("href");
    region.replaceChildren(...copy.childNodes);
    if (focused) region.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
  document.title = fresh.title;
  return whole;
}

async function watch(url, shown) {
  let drawnAt = Date.now();
  let failures = 0;
  for (;;) {
    await new Promise((resume) => setTimeout(resume, POLL_MS * Math.min(1 + failures, 15)));
    if (document.hidden) continue;
    try {
      const response = await fetch(url, { signal: AbortSignal.timeout(10000) });
      if (response.status === 401) return location.reload();
      const { revision } = await response.json();
      if (revision !== shown || Date.now() - drawnAt > REDRAW_MS) {
        const whole = await redraw();
        shown = revision;
        drawnAt = Date.now() - (whole ? 0 : REDRAW_MS - 5000);
      }
      failures = 0;
    } catch {
      failures += 1;
    }
    document.getElementById("unreachable").hidden = failures < 2;
  }
}

document.addEventListener("input", ({ target }) => target.form?.setAttribute("data-edited", ""));

// Ask the sensor what a form would change, and show that above its button.
async function preview(form) {
  const output = form.querySelector(".preview");
  const asking = (output.asking = Symbol());
  output.hidden = !form.checkValidity();
  if (output.hidden) return;
  const body = new FormData(form);
  body.set("preview", "1");
  const answer = await fetch(form.getAttribute("action"), { method: "POST", body })
    .then((response) => response.json())
    .catch(() => null);
  if (output.asking !== asking) return;
  const part = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  output.hidden = !answer;
  output.classList.toggle("refused", !answer?.ok);
  if (answer) output.replaceChildren(part("b", answer.text), ...answer.lines.map((line) => part("span", line)));
}

document.addEventListener("change", ({ target }) => {
  if (target.matches(".filters select")) target.form.requestSubmit();
  if (target.matches("[data-preview] :not([name=note])")) preview(target.form);
});

document.addEventListener(
  "toggle",
  ({ target }) => {
    const form = target.querySelector("[data-preview]");
    if (target.open && form) preview(form);
  },
  true,
);

// On the map, pointing at a name fades all lines but its own.
for (const kind of ["mouseover", "focusin"]) {
  document.addEventListener(kind, ({ target }) => {
    const { from, to } = target.closest?.(".map li:not(.heading-row)")?.dataset ?? {};
    for (const line of document.querySelectorAll(".map path")) {
      line.classList.toggle("faded", Boolean(from ?? to) && line.dataset.from !== from && line.dataset.to !== to);
    }
  });
}

// A second tap must not make a second decision.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy === "true") event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));

document.querySelector(".editing [name=name]")?.select();

const { pulse, revision } = document.body.dataset;
if (pulse) watch(pulse, revision);
