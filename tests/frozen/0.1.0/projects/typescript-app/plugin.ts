/** Turns a TypescriptApp into a Deployment. */

import { definePlugin, kinds, s } from "./operon/index.ts";

export default definePlugin({
  name: "typescript-app",
  version: "0.1.0",
  api: { apiVersion: "example.com/v1", kind: "TypescriptApp", plural: "typescriptapps" },
  spec: s.object({
    image: s.string({ description: "The container image." }),
    replicas: s.integer({ description: "How many pods to run.", minimum: 0, default: 1 }),
  }),
  writes: [kinds.deployment],

  render({ metadata, spec }) {
    const labels = { app: metadata.name };
    const deployment = {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name: metadata.name },
      spec: {
        replicas: spec.replicas,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [{ name: "app", image: spec.image }] } },
      },
    };
    return { children: { deployment: { object: deployment } } };
  },
});
