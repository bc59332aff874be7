// Controls the webcam. A press of `start` turns it on. Taking a photo, cancelling or choosing another image turns it off.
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
    if (own !== request) return release(stream); // The user cancelled while the browser was asking for permission.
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

  // The second click of a double click is ignored, so that it neither reopens the camera nor takes a photo.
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
