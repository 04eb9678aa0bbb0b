// One object: why it isn't ready, then its children, status, conditions and events.

import { call, condition, fleet, pluginNamed } from "./api.js";
import { ask, badge, button, fill, gap, h, link, notice, quiet, region, table, when } from "./dom.js";

const tree = (nodes) =>
  nodes.length > 0 &&
  h(
    "ul",
    { className: "tree" },
    nodes.map(({ kind, name, summary, isAmiss, children }) =>
      h(
        "li",
        {},
        h("strong", {}, kind),
        ` ${name} `,
        isAmiss ? badge("failed", summary) : h("span", { className: "quiet" }, summary),
        tree(children),
      ),
    ),
  );

function explanation(status, { health, reason }) {
  const ready = condition(status, "Ready");
  if (health === "ready") return ready.message;
  if (health === "paused") return "It is paused, so nothing is reconciled.";
  if (reason === "NotYetObserved")
    return "Operon hasn't seen the latest change. If this stays, look at its Plugin, and whether a host runs.";
  return health === "deleting" ? `It is being deleted. ${ready?.message ?? ""}` : ready.message;
}

function details({ object, standing, events, children }) {
  const { conditions = [], operon, observedGeneration: _, ...fields } = object.status ?? {};
  const section = ({ problem, value }, draw) => (problem ? notice("failed", problem) : draw(value));
  const drift = condition(object.status, "Drifted");
  return [
    notice(standing.health, badge(standing.health, standing.reason), " ", explanation(object.status, standing)),
    drift && notice("progressing", badge("progressing", drift.reason), " ", drift.message),
    h("h2", {}, "Children"),
    section(children, ({ nodes, gaps }) => [
      gaps.map(({ kind, objects }) => gap(`${kind} objects`, objects)),
      tree(nodes) || (gaps.length === 0 && quiet("It has none.")),
    ]),
    h("h2", {}, "Status"),
    table(
      ["Field", "Value"],
      Object.entries({ revision: operon?.revision ?? "", ...fields }).map(([name, value]) => [
        name,
        typeof value === "string" ? value : JSON.stringify(value),
      ]),
    ),
    h("h2", {}, "Conditions"),
    table(
      ["Type", "Status", "Reason", "Message", "Since"],
      conditions.map((one) => [one.type, one.status, one.reason, one.message, when(one.lastTransitionTime)]),
    ),
    h("h2", {}, "Events"),
    section(events, (all) => {
      const cells = (event) => [
        when(event.time),
        event.type === "Warning" ? badge("failed", event.reason) : event.reason,
        event.message,
        event.count,
      ];
      return all.length > 0 ? table(["Time", "Reason", "Message", "Count"], all.map(cells)) : quiet("There are none.");
    }),
  ];
}

export function objectView(plugin, namespace, name) {
  const { kind, attachesTo } = pluginNamed(plugin) ?? {};
  const subject = attachesTo ? `${plugin} on ${attachesTo}` : (kind?.name ?? plugin);
  const title = `${subject} ${namespace ? `${namespace}/` : ""}${name}`;
  const said = h("div", { role: "alert" });
  const body = region((shown) => (typeof shown === "string" ? notice("failed", shown) : details(shown)));
  let metadata;

  async function remove() {
    const { uid, generation } = metadata;
    if (!(await ask(`Delete ${title}, and with it what runs for it?`, "Delete"))) return;
    try {
      await call("delete", { plugin, namespace, name, uid, generation });
      location.hash = "#/";
    } catch (error) {
      fill(said, notice("failed", error.message));
    }
  }

  const actions = h("div", { className: "actions", hidden: true }, [
    !attachesTo && link(["edit", plugin, namespace, name], fleet.readOnly ? "Draft a change" : "Edit", "button"),
    !attachesTo && !fleet.readOnly && button("Delete", remove, "danger"),
  ]);

  async function update() {
    const shown = await call("object", { plugin, namespace, name }).catch((error) => error.message);
    metadata = shown.object?.metadata;
    actions.hidden = !metadata;
    body.show(shown);
  }

  fill(body.element, quiet("Loading…"));
  return { elements: [h("div", { className: "title" }, h("h1", {}, title), actions), said, body.element], update };
}
