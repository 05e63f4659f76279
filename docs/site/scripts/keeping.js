// In JupyterLite: says where the learner's work lives, and lets them take it away.
import { strToU8, zipSync } from "fflate";

const FOLDER = "tinynorm-lessons";

async function saveAll(app) {
  const open = [...app.shell.widgets("main")].map((widget) => widget.context);
  await Promise.all(open.filter((context) => context?.model.dirty).map((context) => context.save()));
}

async function filesIn(contents, path = "") {
  const { type, format, content } = await contents.get(path, { content: true });
  if (type == "directory") {
    const wanted = content.filter(({ name }) => name != "__pycache__");
    return (await Promise.all(wanted.map((entry) => filesIn(contents, entry.path)))).flat();
  }
  const bytes =
    format == "base64"
      ? Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0))
      : strToU8(format == "json" ? JSON.stringify(content, null, 1) : content);
  return [[`${FOLDER}/${path}`, bytes]];
}

async function download(app) {
  await saveAll(app);
  const zip = zipSync(Object.fromEntries(await filesIn(app.serviceManager.contents)));
  const href = URL.createObjectURL(new Blob([zip], { type: "application/zip" }));
  Object.assign(document.createElement("a"), { href, download: `${FOLDER}.zip` }).click();
}

// Two tabs would save over each other's work. So the newest has the course, and the other steps back.
const tabs = new BroadcastChannel(location.pathname);
tabs.postMessage("opened");
tabs.onmessage = () => {
  tabs.close();
  const notice = document.createElement("dialog");
  notice.innerHTML = "<p>The course is now open in another tab.</p><button>Work here instead</button>";
  notice.querySelector("button").onclick = notice.onclose = () => location.reload();
  document.body.append(notice);
  notice.showModal();
  if (window.jupyterapp) saveAll(window.jupyterapp);
};

while (!window.jupyterapp) await new Promise((go) => setTimeout(go, 100));
const app = window.jupyterapp;
// A link to a lesson also opens the list of files.
app.commands.commandExecuted.connect((_, { id, result }) => {
  if (id == "docmanager:show-in-file-browser") result.then(cameToFront);
});
await app.restored;

// An upload, which alone comes in base64, must reach a notebook that is open, or that would undo it.
const { contents } = app.serviceManager;
const save = contents.save.bind(contents);
contents.save = async (path, options) => {
  const saved = await save(path, options);
  if (options.format == "base64" && !(options.chunk > 0))
    for (const { context } of app.shell.widgets("main")) if (context?.path == path) await context.revert();
  return saved;
};
navigator.storage?.persist?.(); // asks the browser not to clear it when space runs short
document.addEventListener("visibilitychange", () => saveAll(app));
async function cameToFront() {
  const context = app.shell.currentWidget?.context;
  if (!context) return;
  await context.ready;
  // The address names this notebook, so that a reload or a bookmark comes back to it.
  history.replaceState(history.state, "", `?path=${encodeURIComponent(context.path)}`);
  if (innerWidth < 800) app.shell.collapseLeft(); // or the list of files leaves it no room
}
app.shell.currentChanged.connect(cameToFront);
cameToFront();

const bar = document.createElement("div");
bar.id = "keeping";
bar.style = "position: absolute; z-index: 10; right: 8px; top: 2px; font: 13px var(--jp-ui-font-family)";
bar.style.color = "var(--jp-ui-font-color1)";
bar.innerHTML = `<style>@media (max-width: 900px) { #keeping span { display: none } }</style>
  <span>Your work lives in this browser.</span> <button>Download my work</button>`;
bar.querySelector("button").onclick = () =>
  download(app).catch((error) => alert(`Nothing was downloaded: ${error.message}`));
document.querySelector("#jp-top-panel").append(bar);
