// Builds elements. A string always becomes a text node, so nothing that a model or a user wrote can be markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function byId(id) {
  return document.getElementById(id);
}

export function quietButton(label, onclick) {
  return element("button", { type: "button", className: "quiet", onclick }, label);
}

/** The page's own address for a view and the ids after it. */
export function address(view, ...ids) {
  return `#${[view, ...ids.map(encodeURIComponent)].join("/")}`;
}

export function quietLink(label, view, ...ids) {
  return element("a", { className: "quiet", href: address(view, ...ids) }, label);
}

/** For a `ServerError`, it also shows the status, the code and the field. */
export function errorBox(error) {
  const facts = [error.status, error.code, error.param].filter(Boolean).join(" · ");
  return element(
    "div",
    { className: "error", role: "alert" },
    element("p", {}, error.message),
    facts && element("p", { className: "error-facts" }, facts),
  );
}

/** Shift+Enter still adds a line. */
export function onEnter(control, act) {
  control.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      act();
    }
  });
}
