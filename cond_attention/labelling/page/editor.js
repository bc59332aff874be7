// Shows one image with its entries, and keeps `item.entries` up to date with what the user does.
import { $, call, showPicture } from "./calls.js";
import { entryView } from "./entry.js";
import { boxView, drawBoxes } from "./regions.js";

export function editor(item, hasRegions, { onChange, onError }) {
  const picture = $("picture");
  const views = new Map();
  let chosen;

  function choose(entry) {
    for (const [other, view] of views) for (const part of [view.item, view.outline]) part?.classList.toggle("chosen", other === entry);
    chosen = entry;
  }

  function focus(entry) {
    choose(entry);
    const field = views.get(entry)?.field;
    field ? (field.focus(), field.select()) : $("accept").focus();
  }

  // Reads a box again. The new reading replaces the text only if the user had not changed that.
  async function read(entry) {
    onChange();
    const box = entry.box;
    const proposal = await call("read", { name: item.name, box }).catch(onError);
    if (!proposal || box !== entry.box || !views.has(entry)) return;
    const isUntouched = entry.text === (entry.proposal?.texts[0] ?? "") && !(item.is_labelled && entry.origin !== null);
    Object.assign(entry, { proposal }, isUntouched && { text: proposal.texts[0] });
    views.get(entry).show();
    if (isUntouched && document.activeElement === views.get(entry).field) focus(entry);
    onChange();
  }

  function remove(entry) {
    const index = item.entries.indexOf(entry);
    for (const part of [views.get(entry).item, views.get(entry).outline]) part.remove();
    views.delete(entry);
    item.entries.splice(index, 1);
    focus(item.entries[index] ?? item.entries.at(-1));
    onChange();
  }

  function append(entry) {
    const view = entryView(entry, picture, onChange);
    views.set(entry, view);
    view.item.addEventListener("focusin", () => choose(entry));
    $("entries").append(view.item);
    if (!entry.box) return;
    const { outline, buttons } = boxView(entry, picture, item.size, { onChoose: () => focus(entry), onMoved: () => read(entry), onDelete: () => remove(entry) });
    picture.append((view.outline = outline));
    view.item.append(buttons);
  }

  function add(box) {
    const entry = { text: "", box, origin: null };
    item.entries.push(entry);
    append(entry);
    focus(entry);
    read(entry);
  }

  showPicture(picture, item.picture, item.name, item.size[0] / item.size[1]);
  $("entries").replaceChildren();
  item.entries.forEach(append);
  if (hasRegions) drawBoxes(picture, item.size, add);
  focus(item.entries[0]);

  return {
    // Moves to the next entry, and returns whether there was one.
    advance() {
      const next = item.entries[item.entries.indexOf(chosen) + 1];
      if (next) focus(next);
      return Boolean(next);
    },
    addInMiddle: () => add([0.35, 0.47, 0.3, 0.06].map((fraction, index) => Math.max(Math.round(fraction * item.size[index % 2]), 2))),
    removeChosen: () => chosen?.box && remove(chosen),
    refocus: () => focus(chosen),
  };
}
