// The script of the server's web page. Anything that comes from a file or a model is inserted as text, never as markup.
import { webcam } from "./camera.js";

const $ = (id) => document.getElementById(id);
const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
const about = await (await fetch("page/about")).json();
const OPTIONS = { pattern: "Pattern", prefix: "Start the caption with" };
let image, asked = 0; // `asked` numbers the requests, so that a late answer to an earlier one is ignored.

function percent(share) {
  if (share < 1e-6) return "under 0.0001%";
  return `${share < 0.01 ? (100 * share).toPrecision(2) : (100 * share).toFixed(1)}%`;
}

// Shows a status line and any warnings.
function tell(status, warnings = []) {
  $("status").textContent = status;
  $("warnings").replaceChildren(...warnings.map((textContent) => made("li", { textContent })));
}

// Copies a file and sends it to the model. The copy is needed because a browser refuses to reread a file that has changed.
async function choose(file) {
  camera.stop();
  const turn = clear();
  image = null;
  if (file.size > about.most_bytes) return tell(`${file.name} is over ${about.most_bytes / 1e6} MB; shrink it.`);
  const content = await file.arrayBuffer().catch(() => null);
  if (turn !== asked) return;
  if (!content) return tell(`${file.name} could not be read. It may be a folder, or have changed; choose it again.`);
  image = new File([content], file.name);
  ask();
}

// Hides the last result, and returns the number of a new request.
function clear() {
  $("result").hidden = true;
  $("text").replaceChildren();
  return ++asked;
}

// Posts the current image and options, and shows the answer.
async function ask() {
  const turn = clear();
  if (!image) return tell("Choose an image first.");
  const body = new FormData($("options"));
  body.set("image", image);
  body.set("top", about.top);
  tell("Working…");
  const answer = await fetch("page/predict", { method: "POST", body })
    .then((response) => response.json().catch(() => ({ error: `The server failed (${response.status}); its terminal says why.` })))
    .catch(() => ({ error: "The server did not answer. Is it still running?" }));
  if (turn === asked) answer.error ? tell(answer.error) : show(answer);
}

// Splits the text into a span for each token, or for each of several regions, which shows its attention when it is pointed at or focused.
// The spans are inline, so that scripts such as Arabic keep their joined letters and their direction.
function tokenParts({ text, parts, maps, given }, view, plain) {
  let rest = text;
  return parts.flatMap((token, index) => {
    const gap = rest.slice(0, Math.max(rest.indexOf(token.text), 0));
    rest = rest.slice(gap.length + token.text.length);
    const own = index < given;
    const part = made("span", { textContent: token.text, title: own ? "Your own word" : percent(token.probability), className: own ? "given" : "" });
    if (maps.length) {
      Object.assign(part, { tabIndex: 0, role: "button", onblur: plain });
      part.onpointerenter = part.onfocus = part.onclick = view(maps[index], `Attention for ${token.text.trim() || "a space"}`);
      part.onpointerleave = (event) => event.pointerType === "mouse" && plain();
    }
    return [gap, part];
  });
}

// Fills in the page from the server's answer.
function show(answer) {
  const { file, text, tokens, regions, given, box, alternatives, picture, maps, layers, unconstrained, pages = [], warnings = [] } = answer;
  const view = (src, alt) => () => Object.assign($("picture"), { src, alt });
  const plain = view(picture, file);
  const item = (other, before = "") => {
    const line = made("li");
    line.append(before, made("bdi", { textContent: other.text || "(no text)" }), ` (${percent(other.confidence)})`);
    return line;
  };
  $("text").classList.toggle("rejected", !answer.accepted);
  $("text").classList.toggle("regions", regions.length > 1);
  $("text").replaceChildren(...tokenParts(answer, view, plain));
  $("alternatives").replaceChildren(...alternatives.map((other) => item(other)));
  $("pages").replaceChildren(...pages.slice(1).map((other) => item(other, `Page ${other.page}: `)));
  const seen = `${layers}` === "channels" ? "its mask, which is over channels, not spatial positions" : "where the model looked";
  const hint = `Point at a ${regions.length > 1 ? "text" : about.token} above, or reach it with Tab, to see ${seen}.`;
  $("hint").textContent = !layers.length ? "This model has no attention." : maps.length ? hint : "";
  $("box").textContent = box ? `Box (x, y, width, height): ${box.join(", ")}` : "";

  // An uncalibrated captioner gives any single sentence a low confidence, so the page also shows the geometric mean over the words.
  const written = tokens.slice(given);
  const mean = written.reduce((product, token) => product * token.probability, 1) ** (1 / written.length);
  const each = about.token === "word" && written.length ? `${percent(mean)} a word, ` : "";
  const whole = `${percent(answer.confidence)}${each && " for the whole caption"}${given ? " after your words" : ""}`;
  const misfit = unconstrained && `Rejected: nothing in the image fits the pattern. Without it, the model reads “${unconstrained.text}” (${percent(unconstrained.confidence)}).`;
  tell(`${text ? "Confidence" : "No text, confidence"} ${each}${whole}`, misfit ? [misfit, ...warnings] : warnings);
  plain();
  $("result").hidden = false;
}

// Takes the first file from a paste, a drop or a file dialogue.
function take(event, files) {
  if (!files.length) return;
  event.preventDefault();
  choose(files[0]);
}

const camera = webcam({
  video: $("video"),
  start: $("camera"),
  cancel: $("cancel"),
  onPhoto: choose,
  onRefusal: () => tell("No camera may be used; choose a file."),
});
$("name").textContent = about.name;
$("about").textContent = about.hint;
$("text").className = `${about.token}s`;
$("option-name").textContent = OPTIONS[about.option] ?? "";
Object.assign($("option"), { name: about.option, placeholder: about.example });
$("options").hidden = !about.option;
$("choose").onclick = () => {
  camera.stop();
  $("file").click();
};
// On a phone, or where the webcam API is missing, a file input opens the device's own camera app instead.
$("camera").onclick = (event) => (matchMedia("(pointer: coarse)").matches || !navigator.mediaDevices ? $("photo").click() : camera.press(event));
$("file").onchange = $("photo").onchange = (event) => {
  take(event, event.target.files);
  event.target.value = "";
};
$("options").onsubmit = (event) => {
  event.preventDefault();
  ask();
};
document.onpaste = (event) => take(event, event.clipboardData.files);
document.ondrop = (event) => take(event, event.dataTransfer.files);
document.ondragover = (event) => event.preventDefault();
