// The webcam. It is on only between a press of `start` and a shot, a cancel or another image.
export function webcam({ video, start, cancel, onPhoto, onRefusal }) {
  let request = null;

  function display(stream) {
    video.srcObject = stream;
    video.hidden = !stream;
    cancel.hidden = !request;
    start.textContent = stream ? "Shoot" : "Take a photo";
  }

  const release = (stream) => stream?.getTracks().forEach((track) => track.stop());

  function stop() {
    release(video.srcObject);
    request = null;
    display(null);
  }

  async function open() {
    const own = (request = navigator.mediaDevices.getUserMedia({ video: true }).catch(() => null));
    display(null);
    const stream = await own;
    if (own !== request) return release(stream); // It was cancelled while the browser was asking.
    if (stream) return display(stream);
    stop();
    onRefusal();
  }

  function shoot() {
    const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => blob && onPhoto(new File([blob], "photo.jpg")), "image/jpeg", 0.95);
    stop();
  }

  // The second click of a double click neither opens the camera again nor shoots.
  function press(event) {
    if (event.detail > 1) return;
    if (!request) open();
    else if (video.videoWidth) shoot();
  }

  cancel.onclick = () => {
    stop();
    start.focus();
  };
  document.addEventListener("keydown", (event) => event.key === "Escape" && stop());
  return { press, stop };
}
