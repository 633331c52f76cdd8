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

export function submitOnEnter(textarea) {
  textarea.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      textarea.form.requestSubmit();
    }
  });
}
