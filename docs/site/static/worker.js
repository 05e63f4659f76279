// Python runs here, apart from the page, which can therefore stop it at any time.
import { loadPyodide } from "./pyodide/pyodide.mjs";

// Count the bytes of everything that is fetched, Pyodide's own files too.
const plainFetch = fetch;
let loaded = 0;
self.fetch = async (...request) => {
  const response = await plainFetch(...request);
  const count = new WritableStream({ write: (part) => postMessage({ loaded: (loaded += part.length) }) });
  response.clone().body.pipeTo(count).catch(() => {});
  return response;
};

async function start() {
  const [python, packages] = await Promise.all([loadPyodide(), fetch("packages.zip")]);
  if (!packages.ok) throw new Error(`packages.zip: ${packages.status}`);
  const extractDir = python.runPython("import site; site.getsitepackages()[0]");
  python.unpackArchive(await packages.arrayBuffer(), "zip", { extractDir });
  return python.pyimport("answer").as_json;
}

const started = start();
const fail = (error) => postMessage({ failed: String(error).trim().split("\n").at(-1) });
started.then(() => postMessage({ ready: true }), fail);
onmessage = ({ data }) =>
  started
    .then((ask) => ask(data.code, data.inputs, data.layer, (early) => postMessage({ early: JSON.parse(early) })))
    .then((answer) => postMessage({ answer: JSON.parse(answer) }), fail);
