/** Write an Operon plugin: make `definePlugin({...})` the default export of plugin.ts. */

export * from "./cluster.ts";
export * from "./model.ts";
export * from "./readiness.ts";
export * from "./schema.ts";
