// One text of an image: its field, the model's reading with its doubts and its attention, and the alternatives.
import { made, place, showPicture } from "./calls.js";

const DOUBTFUL = 0.9; // A token with a lower probability is marked.

// Shades everything but where one token's map has its attention.
function shade(map, seen) {
  const canvas = made("canvas", { width: map[0].length, height: map.length });
  const pixels = new ImageData(canvas.width, canvas.height);
  map.flat().forEach((weight, index) => (pixels.data[4 * index + 3] = 190 * (1 - Math.sqrt(weight / 99))));
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  place(canvas, seen);
  return canvas;
}

// Returns an entry's list item. `picture` is what the maps cover, unless the entry has a crop of its own.
export function entryView(entry, picture, onChange) {
  const field = made("textarea", { rows: 1, value: entry.text, dir: "auto", spellcheck: false, autocapitalize: "off", enterKeyHint: "done", ariaLabel: "Label" });
  const crop = made("div", { className: "picture" });
  const tokens = made("p", { className: "tokens", dir: "auto" });
  const alternatives = made("div", { className: "row alternatives", role: "group", ariaLabel: "Alternatives" });
  const item = made("li");
  item.append(crop, tokens, field, alternatives);
  let texts, starts, canvas;

  function attend(index) {
    canvas?.remove();
    const map = entry.proposal?.maps[index];
    if (map) (crop.hidden ? picture : crop).append((canvas = shade(map, entry.proposal.seen)));
  }

  function changed() {
    entry.text = field.value;
    [...alternatives.children].forEach((button, index) => (button.ariaPressed = texts[index] === entry.text));
    onChange();
  }

  function take(text) {
    field.value = text;
    field.focus();
    field.select();
    changed();
  }

  // Shows the entry's proposal. The spans are inline, so that scripts such as Arabic keep their joined letters.
  function show() {
    const proposal = entry.proposal ?? { texts: [""], tokens: [] };
    const [text] = proposal.texts;
    let end = 0;
    starts = [];
    const parts = proposal.tokens.flatMap((token, index) => {
      const start = Math.max(text.indexOf(token.text, end), end);
      const gap = text.slice(end, start);
      const className = token.probability < DOUBTFUL ? "doubtful" : "";
      const span = made("span", { textContent: token.text, className, title: `${Math.round(100 * token.probability)}%` });
      Object.assign(span, { onpointerenter: () => attend(index), onpointerleave: () => attend() });
      starts.push(start);
      end = start + token.text.length;
      return [gap, span];
    });
    tokens.replaceChildren(...parts);
    item.classList.toggle("has-doubt", proposal.confidence < DOUBTFUL);
    texts = [...new Set([entry.text, ...proposal.texts])];
    const button = (text) => made("button", { textContent: text || "(no text)", dir: "auto", tabIndex: -1, ariaPressed: text === entry.text, onclick: () => take(text) });
    alternatives.replaceChildren(...texts.map(button));
    crop.hidden = !proposal.picture;
    if (proposal.picture) showPicture(crop, proposal.picture, "", proposal.aspect);
    field.value = entry.text;
  }

  field.oninput = changed;
  field.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.isComposing) return;
    event.preventDefault();
    take(texts.at((texts.indexOf(field.value) + step) % texts.length));
  };
  // By keyboard, the attention shown is that of the token before the cursor.
  field.onkeyup = () => {
    const isOnReading = field.selectionStart === field.selectionEnd && field.value === entry.proposal?.texts[0];
    attend(isOnReading ? starts.findLastIndex((start) => start < field.selectionStart) : undefined);
  };
  field.onblur = () => attend();
  show();
  return { item, field, show };
}
