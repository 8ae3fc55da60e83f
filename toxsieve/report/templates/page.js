"use strict";
// Search and pagination for each list of examples. User text is inserted only as text nodes, never as HTML.
const PAGE_SIZE = 50;
const normalizeText = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

function createElement(tagName, ...children) {
  const element = document.createElement(tagName);
  element.append(...children);
  return element;
}

function renderExample({ tags, texts }) {
  const paragraphs = texts.map((segments) => {
    const nodes = segments.map((segment, index) => (index % 2 ? createElement("mark", segment) : segment));
    const paragraph = createElement("p", ...nodes);
    paragraph.dir = "auto";
    return paragraph;
  });
  const tagList = createElement("div", ...tags.map((tag) => createElement("span", tag)));
  return createElement("li", tagList, ...paragraphs);
}

function initializeSearch(container) {
  const selectors = ["input", "[role=status]", "ol", "button", "script"];
  const [input, status, list, moreButton, data] = selectors.map((selector) => container.querySelector(selector));
  const examples = JSON.parse(data.textContent);
  const searchTexts = examples.map(({ tags, texts }) =>
    normalizeText([...tags, ...texts.map((segments) => segments.join(""))].join("\n")),
  );
  let matches = [];

  function appendPage() {
    list.append(...matches.slice(list.children.length, list.children.length + PAGE_SIZE).map(renderExample));
    moreButton.hidden = list.children.length >= matches.length;
  }
  function updateMatches() {
    const words = normalizeText(input.value).split(/\s+/);
    matches = examples.filter((_, index) => words.every((word) => searchTexts[index].includes(word)));
    status.textContent = `${matches.length} of ${examples.length} examples`;
    list.replaceChildren();
    appendPage();
  }
  input.addEventListener("input", updateMatches);
  moreButton.addEventListener("click", appendPage);
  updateMatches();
}

for (const container of document.querySelectorAll("details.examples")) {
  container.addEventListener("toggle", () => initializeSearch(container), { once: true });
}
