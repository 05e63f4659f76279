// A figure that a narrow screen has shrunk opens at its own size, and another tap closes it.
for (const figure of document.querySelectorAll("article img:not(a img), article .cell_output svg")) {
  figure.classList.add("zoomable");
  figure.addEventListener("click", () => {
    const [dialog, copy] = [document.createElement("dialog"), figure.cloneNode(true)];
    const width = Number(figure.getAttribute("width")) || Math.min(figure.naturalWidth ?? 900, 900);
    copy.style = `width: ${width}px; height: auto; cursor: inherit`;
    Object.assign(dialog, { className: "figure", onclick: () => dialog.close(), onclose: () => dialog.remove() });
    dialog.append(copy);
    document.body.append(dialog);
    dialog.showModal();
  });
}
