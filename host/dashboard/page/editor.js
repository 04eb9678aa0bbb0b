// Creates or edits an object, with a preview of its YAML and of its children.

import { call, fleet, pluginNamed } from "./api.js";
import { button, fill, h, notice, quiet } from "./dom.js";
import { field, group, showCauses } from "./form.js";

function previewOf({ yaml, children }) {
  return [
    h("h2", {}, "YAML"),
    h("pre", { tabIndex: 0 }, yaml),
    button("Copy", () => navigator.clipboard.writeText(yaml)),
    h("h2", {}, "Children"),
    children.problem
      ? notice("failed", children.problem)
      : children.value.map((child) =>
          h("details", {}, h("summary", {}, child.title), h("pre", { tabIndex: 0 }, child.yaml)),
        ),
  ];
}

function editor(plugin, kind, schema, old) {
  const identity = {};
  if (!old)
    identity.name = field(
      "Name",
      { type: "string", description: "Lower-case letters, digits and dashes." },
      undefined,
      true,
    );
  if (!old && kind.namespaced) identity.namespace = field("Namespace", { type: "string" }, "default", true);
  const specSchema = schema.properties.spec ?? {};
  const spec = specSchema.properties ? group(specSchema, old?.spec) : field("spec", specSchema, old?.spec ?? {}, true);
  const [said, preview] = [
    h("div", { role: "alert" }),
    h("aside", {}, quiet("Preview shows the YAML, and what would be made of it.")),
  ];

  async function send(name) {
    const { uid, generation, name: oldName, namespace } = old?.metadata ?? {};
    const [places, asked] = [new Map(), { plugin, uid, generation, name: oldName, namespace }];
    try {
      for (const [part, one] of Object.entries(identity)) asked[part] = one.read(`metadata.${part}`, places);
      if (kind.namespaced) asked.namespace ??= "default";
      asked.spec = spec.read("spec", places);
      const answer = await call(name, asked);
      showCauses([], places);
      fill(said);
      if (name === "preview") fill(preview, previewOf(answer));
      else location.hash = `#/object/${[plugin, answer.namespace, answer.name].map(encodeURIComponent).join("/")}`;
    } catch (error) {
      const causes = (error.causes ?? []).filter(
        ({ message }) => !message.includes("some validation rules were not checked"),
      );
      const unplaced = showCauses(causes, places).map(({ message }) => message);
      const text =
        causes.length > 0 ? `It isn't valid. ${unplaced.join(" ") || "See the marked fields."}` : error.message;
      const isStale = old && error.status === 409;
      fill(
        said,
        notice(
          "failed",
          text,
          " ",
          isStale && button("Discard my edits and load the newer version", () => location.reload()),
        ),
      );
      fill(preview);
      form.querySelector("[aria-invalid]")?.focus();
    }
  }

  const submit = !fleet.readOnly && h("button", { className: "primary" }, old ? "Save" : "Create");
  const actions = h(
    "div",
    { className: "actions" },
    submit,
    button("Preview", () => send("preview")),
  );
  const form = h(
    "form",
    { noValidate: true },
    Object.values(identity).map((one) => one.element),
    spec.element,
    h("footer", {}, said, actions),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    send(fleet.readOnly ? "preview" : "save");
  };
  return [schema.description && quiet(schema.description), h("div", { className: "columns" }, form, preview)];
}

export function editorView(plugin, namespace, name) {
  const kind = pluginNamed(plugin)?.kind;
  const body = h("div", {}, quiet("Loading…"));
  Promise.all([call("schema", { plugin }), name && call("object", { plugin, namespace, name })])
    .then(([schema, found]) => editor(plugin, kind, schema, found?.object))
    .catch((error) => notice("failed", error.message))
    .then((elements) => fill(body, elements));
  const title = name ? `Edit ${kind?.name ?? plugin} ${name}` : `New ${kind?.name ?? plugin}`;
  // What is being typed is never replaced.
  return { elements: [h("h1", {}, title), body], update() {} };
}
