// The checker's page. Whatever comes from the visitor is put in as text, never as HTML.
import { editorIn } from "./editor.js";

const $ = (id) => document.getElementById(id);
const DOWNLOAD = 17e6; // bytes, roughly
let worker, isReady, asked; // `asked` is what is being checked, or null
let answered; // what the answer on the page is about

function make(tag, content = [], properties = {}) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...[content].flat());
  return element;
}

function say(status, progress) {
  $("status").textContent = status;
  $("progress").hidden = progress === undefined;
  progress ? ($("progress").value = progress) : $("progress").removeAttribute("value");
  $("stop").disabled = asked == null;
}

function start(status = "Loading Python and NumPy…") {
  isReady = false;
  say(status, 0);
  worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  worker.onerror = () => halt("Python could not be loaded. Press Check to try again.");
  worker.onmessage = ({ data }) => {
    if (data.loaded && !isReady) $("progress").value = Math.min(data.loaded / DOWNLOAD, 0.95);
    if (data.failed) halt(`Python stopped (${data.failed}). Press Check to try again.`);
    if (data.ready) (isReady = true), asked == null ? say("Ready.") : say("Checking…", 0);
    if (data.early) show(data.early), say("Looking for the line…", 0);
    if (data.answer) show(data.answer), (asked = null), say("Done.");
  };
}

function halt(status) {
  worker.terminate();
  worker = asked = null;
  say(status);
}

function check(event) {
  event?.preventDefault();
  if (asked != null) return;
  asked = typed();
  answered = null;
  editor.mark([]);
  $("answer").replaceChildren();
  markIfStale();
  if (!worker) start();
  say(isReady ? "Checking…" : "Loading Python and NumPy, and then checking…", 0);
  worker.postMessage(asked);
}

// Python's answer is a list of blocks, and each kind of block has a function here.
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? make("code", part) : part));
const BLOCKS = {
  verdict: (text, mood) => make("p", withCode(text), { className: `verdict ${mood.replace(" ", "-")}` }),
  heading: (text) => make("h2", text),
  text: (text) => make("p", withCode(text)),
  formula(latex, text) {
    const element = make("div", text, { className: "formula", title: text });
    window.MathJax?.startup?.promise.then(() => {
      element.replaceChildren(MathJax.tex2chtml(latex));
      MathJax.startup.document.reset().updateDocument(); // adds the styles of new symbols
    });
    return element;
  },
  source(text) {
    const [code, button] = [make("pre", text, { tabIndex: 0 }), make("button", "Copy")];
    button.onclick = async () => {
      getSelection().selectAllChildren(code); // for Ctrl+C, where the clipboard is closed to us
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    };
    return make("div", [button, code], { className: "source" });
  },
  plain: (text) => make("pre", text, { className: "plain" }),
  lines(words, numbers) {
    const lines = answered.code.split("\n");
    const buttons = numbers.map((n) => {
      const content = [`line ${n}: `, make("mark", lines[n - 1]?.trim() ?? "")];
      return make("button", content, { className: "line", onclick: () => editor.goTo(n) });
    });
    return make("p", [words, ...buttons]);
  },
  diff(text, repaired) {
    const lines = text.split("\n").map((line) => make({ "+": "ins", "-": "del" }[line[0]] ?? "span", line));
    const button = make("button", "Make this change", { id: "repair", onclick: () => editor.replace(repaired) });
    return make("div", [make("pre", lines, { className: "diff", tabIndex: 0 }), button]);
  },
};

function show(blocks) {
  answered = asked;
  $("answer").replaceChildren(...blocks.map(([kind, ...parts]) => BLOCKS[kind](...parts)));
  if (markIfStale()) return; // they are typing, and the lines may have moved
  editor.mark(blocks.flatMap(([kind, , numbers]) => (kind == "lines" ? numbers : [])));
  if (!document.activeElement.matches("#code, input")) $("answer").focus({ preventScroll: true });
  const end = $("answer").querySelector(".line") ?? $("answer").firstChild;
  end.scrollIntoView({ block: "center" });
}

function markIfStale() {
  const isStale = answered != null && JSON.stringify(answered) != JSON.stringify(typed());
  $("stale").hidden = !isStale;
  $("answer").classList.toggle("stale", isStale);
  if ($("repair")) $("repair").disabled = isStale;
  return isStale;
}

// Each entry of the menu has a text of its own, which is kept in this browser. So an edit to an
// example never replaces the visitor's own code.
const typed = () => ({ code: editor.text(), inputs: $("inputs").value, layer: $("layer").value });
const chosen = () => $("example").selectedOptions[0];
const own = document.querySelector("[data-own]");
let texts = {};
try {
  const [index, text, more] = JSON.parse(localStorage.tinynormChecker);
  texts = { ...more, [own.text]: text };
  ([...$("example").options].find((option) => option.text == index) ?? own).selected = true;
} catch {} // nothing is stored yet

function keep() {
  const { [own.text]: text = {}, ...more } = texts;
  try {
    localStorage.tinynormChecker = JSON.stringify([chosen().text, text, more]);
  } catch {} // storage may be switched off
}

function choose() {
  const { code = "", inputs = "", layer = "" } = texts[chosen().text] ?? chosen().dataset;
  [$("inputs").value, $("layer").value] = [inputs, layer];
  editor.open(code);
  $("restore").hidden = chosen() == own || !texts[chosen().text];
  markIfStale();
  keep();
}

function edited() {
  texts[chosen().text] = typed();
  $("restore").hidden = chosen() == own;
  markIfStale();
  keep();
}

const editor = editorIn($("editor"), edited, check);
$("example").onchange = choose;
$("restore").onclick = () => {
  if (!confirm("Replace the code in the editor with the example as it was?")) return;
  const { code, inputs } = chosen().dataset;
  [$("inputs").value, $("layer").value] = [inputs, ""];
  editor.replace(code); // which Ctrl+Z undoes
};
$("inputs").oninput = $("layer").oninput = edited;
$("checker").onsubmit = check;
$("stop").onclick = () => (halt(""), start("Stopped. Starting Python again…"), $("run").focus());
choose();
start();
