// What the page's scripts share. Anything that comes from a file or a model is inserted as text, never as markup.
export const $ = (id) => document.getElementById(id);
export const made = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Posts a request, and returns the server's answer or throws an error with a message for the user.
export async function call(name, request = {}) {
  const response = await fetch(`label/${name}`, { method: "POST", body: JSON.stringify(request) }).catch(() => {
    throw new Error("The server did not answer. Is it still running?");
  });
  const answer = await response.json().catch(() => ({ error: `The server failed (${response.status}); its terminal says why.` }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

// Places an element over a picture, by its left, top, width and height in fractions of the picture.
export function place(element, fractions) {
  const [left, top, width, height] = fractions.map((fraction) => `${100 * fraction}%`);
  Object.assign(element.style, { left, top, width, height });
}

// Fills a container with a picture, which has the given width divided by its height.
export function showPicture(container, src, alt, aspect) {
  container.style.setProperty("--aspect", aspect);
  container.replaceChildren(made("img", { src, alt, draggable: false }));
}
