// Moves from image to image. It goes on only once the server has said that a label is on the disk.
import { $, call } from "./calls.js";
import { editor } from "./editor.js";

const AHEAD = 2; // This many images are fetched before they are needed.
const DELETE_WARNING = "That would delete all of this image's regions. Choose No text again to do so.";
// A tab keeps its name, its history and its unsaved work when it is reloaded.
const kept = JSON.parse(sessionStorage.getItem("labelling")) ?? { tab: `${Math.random()}`, history: [], skipped: [], draft: null };
let status, item, view, isBusy = false, ahead = [], fetching = Promise.resolve();
const unsaved = new Map(); // The skipped images, with whatever was typed for them.

const tell = (message) => void ($("message").textContent = message);
const onError = (error) => tell(error.message);
const withoutProposals = (entries) => entries.map(({ text, box, origin }) => ({ text, box, origin }));

function keep() {
  kept.draft = item && { name: item.name, shown: item.shown, entries: withoutProposals(item.entries) };
  sessionStorage.setItem("labelling", JSON.stringify({ ...kept, history: kept.history.slice(-500) }));
}

function show(next) {
  item = next;
  $("work").hidden = !item;
  for (const id of ["accept", "no-text", "skip", "add"]) $(id).disabled = !item;
  $("back").disabled = !kept.history.length;
  tell(item?.is_suspect ? "The model disagrees with this label. Press ↓ for its reading." : "");
  if (item) {
    $("name").textContent = `${item.name}${item.is_labelled ? " (labelled)" : ""}`;
    view = editor(item, status.whole_images, { onChange: keep, onError });
  } else {
    const skipped = kept.skipped.length ? ` ${kept.skipped.length} skipped images come back when you reload the page.` : "";
    $("name").textContent = status.unchecked ? `Checking the labels, with ${status.unchecked} to go…` : `No image is left. The labels are in labels.csv, beside the images.${skipped}`;
  }
  keep();
}

// Fetches one more image, after any that are on their way.
function fetchAhead(count = AHEAD) {
  fetching = fetching.catch(() => {}).then(async () => {
    if (ahead.length >= count) return;
    const taken = [...kept.skipped, ...[item, ...ahead].filter(Boolean).map(({ name }) => name)];
    const answer = await call("next", { tab: kept.tab, taken });
    if (answer.item) ahead.push(answer.item);
  });
  return fetching;
}

async function advance() {
  if (!ahead.length) await fetchAhead(1);
  if (item) kept.history.push(item.name);
  show(ahead.shift() ?? null);
  for (let count = 0; item && count < AHEAD; count++) fetchAhead().catch(onError);
}

async function save(entries) {
  const answer = await call("save", { name: item.name, entries: withoutProposals(entries), shown: item.shown });
  item.shown = answer.shown;
  if (answer.conflict) return tell(`${answer.conflict} Accept again to replace that, or skip to keep it.`);
  kept.skipped = kept.skipped.filter((name) => name !== item.name);
  await advance();
  update().catch(onError);
}

async function back() {
  const name = kept.history.at(-1);
  const earlier = unsaved.get(name) ?? (await call("item", { name })).item;
  unsaved.delete(name);
  kept.history.pop();
  if (item) ahead.unshift(item);
  show(earlier);
}

// Runs one action at a time, so that a key that is pressed twice cannot accept an image unseen.
const action = (run) => async () => {
  if (isBusy) return;
  isBusy = true;
  await run().catch(onError);
  isBusy = false;
};

async function update(name = "status") {
  const models = status?.models;
  status = await call(name);
  const { job, labelled, images, lost } = status;
  if (models && models !== status.models) ahead = []; // A better model now makes the proposals.
  $("count").textContent = `${labelled.toLocaleString()} of ${images.toLocaleString()} labelled`;
  $("lost").hidden = !lost;
  $("lost-text").textContent = `Another program has undone ${lost} of your labels in labels.csv.`;
  $("tune").disabled = Boolean(job);
  $("progress").hidden = !job;
  job?.progress ? ($("progress").value = job.progress) : $("progress").removeAttribute("value");
  $("job").textContent = job ? (job.checks ? "Training models to check the labels…" : "Tuning…") : status.problem;
  if ($("scores").textContent !== status.scores) $("scores").textContent = status.scores;
  $("model").textContent = `Model: ${status.model}`;
}

// Shows the image that the tab had before a reload, with what was typed, or else the next one.
async function resume({ draft }) {
  kept.skipped = [];
  const resumed = draft && (await call("item", { name: draft.name }).catch(() => null))?.item;
  if (!resumed) return advance();
  if (JSON.stringify(resumed.shown) === JSON.stringify(draft.shown)) {
    const proposalFor = (box) => resumed.entries.find((entry) => `${entry.box}` === `${box}`)?.proposal;
    resumed.entries = draft.entries.map((entry) => ({ ...entry, proposal: proposalFor(entry.box) }));
  }
  show(resumed);
  fetchAhead().catch(onError);
}

$("accept").onclick = action(() => save(item.entries));
$("no-text").onclick = action(async () => {
  if (!item.entries.some((entry) => entry.box) || $("message").textContent === DELETE_WARNING) return save([]);
  tell(DELETE_WARNING);
});
$("skip").onclick = action(async () => {
  kept.skipped.push(item.name);
  unsaved.set(item.name, item);
  await advance();
});
$("back").onclick = action(back);
$("add").onclick = () => view.addInMiddle();
$("tune").onclick = () => update("tune").catch(onError).then(() => item && view.refocus());
$("restore").onclick = action(async () => {
  await update("restore");
  ahead = [];
  item = null;
  await advance();
});
document.onkeydown = (event) => {
  const isOnButton = event.target instanceof HTMLButtonElement && !event.target.matches(".mover");
  const hasControl = event.ctrlKey || event.metaKey;
  const enter = event.shiftKey ? "no-text" : isOnButton && !hasControl ? "" : "accept";
  const id = { Enter: enter, PageDown: "skip", PageUp: "back", Insert: status.whole_images && "add" }[event.key];
  if (event.key === "Delete" && event.shiftKey && status.whole_images && item) {
    event.preventDefault();
    view.removeChosen();
  }
  if (!id || event.isComposing) return;
  event.preventDefault();
  if (event.repeat || (id === "accept" && item && !hasControl && view.advance())) return;
  $(id).click();
};

await update().catch(onError);
document.title = $("folder").textContent = `Label ${status.folder}`;
if (status.whole_images) {
  document.body.className = "regions";
  $("add").hidden = false;
  $("accept-key").textContent = "Ctrl+Enter";
  $("help").append(" Enter goes to the next text. Drag a box or its corner, or drag on the picture to add one.");
}
await action(() => resume(kept))();
setInterval(() => update().then(() => item || action(advance)()).catch(onError), 1000);
