// Sphinx's usual weights, and a lead for a page whose title the query names. In that comparison
// "batch normalization" is "BatchNorm". The fewer other words the title has, the larger the lead.
var Scorer = {
  score([, title, anchor, , score]) {
    const wordsOf = (text) => text.replace(/([a-z]|RMS|QK)(?=[A-Z])/g, "$1 ").toLowerCase().match(/[a-z]\w+/g) ?? [];
    const query = (new URLSearchParams(location.search).get("q") ?? "").toLowerCase();
    const words = wordsOf(title).map((word) => word.replace("normalization", "norm"));
    const share = words.filter((word) => query.includes(word)).length / (words.length || 1);
    return score + (anchor ? 0 : 40 * share);
  },
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
};
