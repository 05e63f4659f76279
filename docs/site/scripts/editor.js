// CodeMirror, with Python's colours and indentation, and marks on the suspect lines.
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { bracketMatching, HighlightStyle, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorState, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

// The colours themselves are in site.css, so that they follow the light and dark modes.
const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--keyword)" },
  { tag: [tags.function(tags.definition(tags.variableName)), tags.className], color: "var(--name)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--number)" },
  { tag: tags.string, color: "var(--string)" },
  { tag: tags.comment, color: "var(--color-foreground-muted)" },
]);
const marking = StateEffect.define();
const marks = StateField.define({
  create: () => Decoration.none,
  update: (old, change) => change.effects.find((effect) => effect.is(marking))?.value ?? old.map(change.changes),
  provide: (field) => EditorView.decorations.from(field),
});

export function editorIn(parent, onEdit, onCheck) {
  const extensions = [
    keymap.of([{ key: "Mod-Enter", run: () => (onCheck(), true) }, indentWithTab, ...defaultKeymap, ...historyKeymap]),
    [python(), syntaxHighlighting(COLOURS), indentUnit.of("    "), indentOnInput(), bracketMatching()],
    [lineNumbers(), history(), marks],
    EditorView.contentAttributes.of({ id: "code", "aria-labelledby": "code-label" }),
    EditorView.updateListener.of((update) => update.docChanged && onEdit()),
  ];
  const view = new EditorView({ parent });
  const line = (n) => view.state.doc.line(Math.min(n, view.state.doc.lines));
  const middle = (n) => EditorView.scrollIntoView(line(n).from, { y: "center" });
  return {
    text: () => view.state.doc.toString(),
    open: (doc) => view.setState(EditorState.create({ doc, extensions })),
    replace: (insert) => view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert } }),
    mark(numbers) {
      const lines = numbers.map((n) => Decoration.line({ class: "suspect" }).range(line(n).from));
      view.dispatch({ effects: marking.of(Decoration.set(lines, true)) });
      // Within the editor only, since the page itself moves to the answer.
      if (numbers.length) view.scrollDOM.scrollTop = view.lineBlockAt(line(numbers[0]).from).top - view.scrollDOM.clientHeight * 0.6;
    },
    goTo: (n) => (view.dispatch({ selection: { anchor: line(n).from }, effects: middle(n) }), view.focus()),
  };
}
