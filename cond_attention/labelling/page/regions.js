// The boxes of a whole image, which the user moves, resizes, adds and deletes, by pointer or by keyboard.
import { made, place } from "./calls.js";

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (value, low, high) => Math.round(Math.min(Math.max(value, low), high));

// Returns a box that is moved, or else resized, by an offset, and stays inside an image of the given size.
function adjusted([left, top, width, height], [x, y], resizes, [right, bottom]) {
  if (resizes) return [left, top, clamp(width + x, 2, right - left), clamp(height + y, 2, bottom - top)];
  return [clamp(left + x, 0, right - width), clamp(top + y, 0, bottom - height), width, height];
}

// Returns a pointer's position in the image's own pixels.
function pointOf(event, picture, size) {
  const { left, top, width, height } = picture.getBoundingClientRect();
  return [((event.clientX - left) / width) * size[0], ((event.clientY - top) / height) * size[1]];
}

// Follows a drag. `onMove` gets the offset so far, and `onEnd` whether the pointer moved at all.
function drag(event, picture, size, onMove, onEnd) {
  event.preventDefault();
  event.stopPropagation();
  const start = pointOf(event, picture, size);
  let hasMoved = false;
  picture.setPointerCapture(event.pointerId);
  picture.onpointermove = (move) => {
    hasMoved ||= Math.hypot(move.clientX - event.clientX, move.clientY - event.clientY) > 3;
    if (hasMoved) onMove(pointOf(move, picture, size).map((value, axis) => value - start[axis]));
  };
  picture.onlostpointercapture = () => {
    picture.onpointermove = picture.onlostpointercapture = null;
    onEnd(hasMoved);
  };
}

// Returns an entry's outline on the picture, and its buttons.
export function boxView(entry, picture, size, { onChoose, onMoved, onDelete }) {
  const outline = made("div", { className: "box" });
  const draw = (box) => place(outline, (entry.box = box).map((side, index) => side / size[index % 2]));
  outline.onpointerdown = (event) => {
    const box = entry.box;
    const edges = outline.getBoundingClientRect();
    const resizes = event.clientX > edges.right - 3 && event.clientY > edges.bottom - 3;
    onChoose();
    drag(event, picture, size, (offset) => draw(adjusted(box, offset, resizes, size)), (hasMoved) => hasMoved && onMoved());
  };

  const mover = made("button", { textContent: "Move the box ", className: "mover" });
  mover.append(made("kbd", { textContent: "Arrows; Shift resizes" }));
  mover.onkeydown = (event) => {
    if (!STEPS[event.key]) return;
    event.preventDefault();
    const step = Math.max(Math.max(...size) / 300, 1);
    draw(adjusted(entry.box, STEPS[event.key].map((x) => x * step), event.shiftKey, size));
  };
  mover.onkeyup = (event) => STEPS[event.key] && onMoved();
  const deleter = made("button", { textContent: "Delete ", onclick: onDelete });
  deleter.append(made("kbd", { textContent: "Shift+Delete" }));
  const buttons = made("div", { className: "row" });
  buttons.append(mover, deleter);
  draw(entry.box);
  return { outline, buttons };
}

// Lets the user drag out a new box on an empty part of the picture.
export function drawBoxes(picture, size, onDrawn) {
  picture.onpointerdown = (event) => {
    const start = pointOf(event, picture, size);
    const outline = made("div", { className: "box chosen" });
    let box;
    const grow = (offset) => {
      const ends = [0, 1].map((axis) => [start[axis], start[axis] + offset[axis]].map((x) => clamp(x, 0, size[axis])).sort((a, b) => a - b));
      box = [...ends.map(([low]) => low), ...ends.map(([low, high]) => high - low)];
      place(outline, box.map((side, index) => side / size[index % 2]));
      picture.append(outline);
    };
    drag(event, picture, size, grow, (hasMoved) => {
      outline.remove();
      if (hasMoved && Math.min(box[2], box[3]) >= 2) onDrawn(box);
    });
  };
}
