// Form fields from an OpenAPI schema. A field is `{ element, read }`. `read(path, places)` gives its value, or
// undefined if it has none, and notes in `places` where an error about that path is shown.

import { button, fill, h } from "./dom.js";

let fields = 0;

// A field that admits anything, as a chart's values do, gets the control that suits its value, or else its example.
function typed(schema, value) {
  if (schema.type || (schema.example === undefined && !schema.properties)) return schema;
  const like = value ?? schema.example ?? {};
  const type = Array.isArray(like) ? null : typeof like;
  const fits = type === "object" ? schema.properties : type;
  return fits ? { ...schema, type, "x-kubernetes-preserve-unknown-fields": false } : schema;
}

export function field(label, declared, value, isRequired) {
  const schema = typed(declared, value);
  const id = `field-${fields++}`;
  const about = schema.description && h("p", { className: "quiet", id: `${id}-about` }, schema.description);
  const error = h("p", { className: "error", id: `${id}-error` });
  const isListed = schema.type && (schema.properties || schema.additionalProperties);
  const isFree = !isListed && schema["x-kubernetes-preserve-unknown-fields"];
  const isGroup = !isFree && value !== null && ["object", "array"].includes(schema.type);
  const { element, read } = isGroup ? group(schema, value) : scalar(schema, value, isFree || value === null);
  const title = [label, isRequired && h("span", { className: "quiet" }, " (required)")];
  let [whole, isSet] = [null, () => true];
  if (!isGroup) {
    element.id = id;
    element.setAttribute("aria-describedby", `${id}-about ${id}-error`);
    whole = h("div", { className: "field" }, h("label", { htmlFor: id }, title), about, element, error);
  } else if (isRequired) {
    whole = h("fieldset", { className: "field" }, h("legend", {}, title), about, error, element);
  } else {
    // An empty map can mean something, so whether a group is there at all is a choice of its own.
    const toggle = h("input", { type: "checkbox", checked: value !== undefined });
    toggle.onchange = () => element.toggleAttribute("hidden", !toggle.checked);
    toggle.onchange();
    isSet = () => toggle.checked;
    whole = h(
      "fieldset",
      { className: "field" },
      h("legend", {}, h("label", {}, toggle, " ", title)),
      about,
      error,
      element,
    );
  }
  return {
    element: whole,
    read(path, places) {
      places.set(path, { error, control: element });
      return isSet() ? read(path, places) : undefined;
    },
  };
}

function scalar(schema, value, isJson) {
  const isText = schema.type === "string";
  const text = (one) => (one === undefined ? "" : typeof one === "string" && !isJson ? one : JSON.stringify(one));
  const all = schema.enum ?? schema.allOf?.[0].enum ?? (schema.type === "boolean" ? [true, false] : null);
  const choices = isJson ? null : all?.filter((choice) => choice !== null);
  const placeholder = text(schema.default ?? schema.example) || (isJson ? "JSON" : "");
  let element;
  if (choices) {
    const options = choices.map((choice) => h("option", { value: text(choice) }, text(choice)));
    element = h("select", {}, h("option", { value: "" }, placeholder && `Default: ${placeholder}`), options);
  } else {
    const isLong = isJson || schema.maxLength > 1024 || /[\r\n]/.test(text(value));
    element = h(isLong ? "textarea" : "input", { placeholder, spellcheck: false });
  }
  element.value = text(value);
  const untouched = element.value;
  const read = (path) => {
    if (element.value === untouched) return value;
    if (element.value === "") return undefined;
    if (isText && !isJson) return element.value;
    try {
      const parsed = JSON.parse(element.value);
      return schema["x-kubernetes-int-or-string"] && !Number.isInteger(parsed) ? element.value : parsed;
    } catch {
      // The API server says best what is wrong with text that should be a number.
      if (!isJson) return element.value;
      throw invalid(path, "This isn't JSON.");
    }
  };
  return { element, read };
}

const invalid = (path, message) =>
  Object.assign(new Error(`${path}: ${message}`), { causes: [{ field: path, message }] });

export function group(schema, value) {
  return schema.type === "array" || schema.additionalProperties ? entries(schema, value) : members(schema, value ?? {});
}

function members({ properties = {}, required = [] }, value) {
  const rank = (name) => (required.includes(name) ? 0 : ["object", "array"].includes(properties[name].type) ? 2 : 1);
  const names = Object.keys(properties).sort((a, b) => rank(a) - rank(b));
  const own = (name) => (Object.hasOwn(value, name) ? value[name] : undefined);
  const parts = names.map((name) => [name, field(name, properties[name], own(name), required.includes(name))]);
  return {
    element: h(
      "div",
      {},
      parts.map(([, part]) => part.element),
    ),
    // What the schema doesn't name stays as it was.
    read: (path, places) => ({
      ...value,
      ...Object.fromEntries(parts.map(([name, part]) => [name, part.read(`${path}.${name}`, places)])),
    }),
  };
}

// A list's items, or a map's entries.
function entries(schema, value) {
  const isList = schema.type === "array";
  const inner = (isList ? schema.items : schema.additionalProperties) ?? {};
  const [rows, list] = [new Set(), h("div")];
  const more = button("Add", () => add("", undefined).querySelector("input, select, textarea, button").focus());

  function add(name, item) {
    const key = isList ? null : field("Name", { type: "string" }, name, false);
    const row = { key, item: field(isList ? "Item" : "Value", inner, item, ["object", "array"].includes(inner.type)) };
    const remove = button("Remove", () => {
      rows.delete(row);
      element.remove();
      more.focus();
    });
    const element = h("div", { className: "entry" }, key?.element, row.item.element, remove);
    rows.add(row);
    list.append(element);
    return element;
  }

  function read(path, places) {
    const all = [...rows].map(({ key, item }, at) => {
      const name = isList ? at : (key.read("", new Map()) ?? "");
      return [name, item.read(`${path}.${name}`, places) ?? (inner.type === "string" ? "" : null)];
    });
    const twin = all.find(([name], at) => all.findIndex(([other]) => other === name) < at);
    if (twin) throw invalid(path, `Two entries are named "${twin[0]}".`);
    return isList ? all.map(([, item]) => item) : Object.fromEntries(all);
  }

  for (const [name, item] of Object.entries(value ?? {})) add(name, item);
  return { element: fill(h("div"), list, more), read };
}

// Shows each cause at its field, or at the nearest one around it. Returns those that have no place.
export function showCauses(causes, places) {
  for (const { error, control } of places.values()) {
    fill(error);
    control.removeAttribute("aria-invalid");
  }
  return causes.filter(({ field: spelt, message }) => {
    let path = spelt.replace(/\[(.*?)\]/g, ".$1");
    while (path && !places.has(path)) path = path.slice(0, Math.max(0, path.lastIndexOf(".")));
    const place = places.get(message.includes("metadata.name") ? "metadata.name" : path);
    place?.error.append(`${message} `);
    place?.control.setAttribute("aria-invalid", "true");
    return !place;
  });
}
