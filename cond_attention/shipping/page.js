// Whatever comes from a file or a model is set as text, never as markup.
const $ = (id) => document.getElementById(id);
const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const about = await (await fetch("page/about")).json();
let image, asked = 0;

function tell(status, text = "") {
  [$("status").textContent, $("text").textContent] = [status, text];
}

async function ask(file = image) {
  const turn = ++asked;
  $("result").hidden = true;
  if (!(image = file)) return tell("Choose an image first.");
  if (file.size > about.most_bytes) return tell(`${file.name} is over ${about.most_bytes / 1e6} MB; shrink it.`);
  const body = new FormData($("options"));
  body.set("image", file);
  body.set("top", 4);
  tell("Working…");
  const answer = await fetch("page/predict", { method: "POST", body })
    .then((response) => response.json())
    .catch(() => ({ error: "The server did not answer. Is it still running?" }));
  if (turn === asked) answer.error ? tell(answer.error) : show(answer);
}

function show({ file, text, confidence, tokens, box, alternatives, picture, maps, layers, order }) {
  const view = (src, alt) => () => Object.assign($("picture"), { src, alt });
  const plain = view(picture, file);
  const parts = tokens.map((token, index) => {
    const label = token.text.trim() || "␣";
    const part = made(maps.length ? "button" : "span", { textContent: label, title: percent(token.probability) });
    if (maps.length) part.onpointerenter = part.onfocus = part.onclick = view(maps[index], `Attention for ${label}`);
    part.onblur = plain;
    part.onpointerleave = (event) => event.pointerType === "mouse" && plain();
    return part;
  });
  $("tokens").dir = order ? "ltr" : "auto";
  $("tokens").replaceChildren(...(order?.map((index) => parts[index]) ?? parts));
  $("alternatives").replaceChildren(...alternatives.map((other) => {
    const item = made("li");
    item.append(made("bdi", { textContent: other.text || "(no text)" }), ` (${percent(other.confidence)})`);
    return item;
  }));
  const seen = `${layers}` === "channels" ? "its mask, which is over channels, not places" : "where the model looked";
  const hint = `Point at a ${about.captions ? "word" : "character"}, or reach it with Tab, to see ${seen}.`;
  $("hint").textContent = !layers.length ? "This model has no attention." : maps.length ? hint : "";
  $("box").textContent = box ? `Box (x, y, width, height): ${box.join(", ")}` : "";
  tell(`${text ? "" : "No text, "}confidence ${percent(confidence)}`, text);
  plain();
  $("result").hidden = false;
}

// A phone has its own camera app. Elsewhere the first press shows the webcam, and the second shoots.
async function photograph() {
  const video = $("video");
  if (matchMedia("(pointer: coarse)").matches || !navigator.mediaDevices) return $("photo").click();
  if (video.srcObject) {
    const canvas = made("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => blob && ask(new File([blob], "photo.jpg")), "image/jpeg", 0.95);
    video.srcObject.getTracks().forEach((track) => track.stop());
    video.srcObject = null;
  } else {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: true }).catch(() => null);
    if (!video.srcObject) tell("No camera may be used; choose a file.");
  }
  video.hidden = !video.srcObject;
  $("camera").textContent = video.srcObject ? "Shoot" : "Take a photo";
}

function take(event, files) {
  if (!files.length) return;
  event.preventDefault();
  ask(files[0]);
}

$("name").textContent = about.name;
$(about.captions ? "prefix" : "pattern").hidden = false;
$("choose").onclick = () => $("file").click();
$("camera").onclick = photograph;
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
