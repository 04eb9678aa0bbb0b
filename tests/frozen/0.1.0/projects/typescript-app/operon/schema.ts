/** Schemas that give both the CRD and the TypeScript type. */

/** The parent's spec, or the config, is wrong. There is no retry until it changes. Any other error is retried. */
export class Invalid extends Error {}

export type Json = null | boolean | number | string | readonly Json[] | { readonly [name: string]: Json | undefined };

export interface Schema<T, Optional extends boolean = false> {
  readonly json: Record<string, unknown>;
  readonly optional: Optional;
  /** Unless `strict`, unknown fields are passed over: a newer revision may have added them to the CRD. */
  load(value: unknown, path: string, strict: boolean): T;
}

export type Infer<S> = S extends Schema<infer T, boolean> ? T : never;

/** Any OpenAPI keywords, such as `description`, `default`, `minimum` or `x-kubernetes-validations`. */
type Keywords<T> = { description?: string; default?: T; [keyword: string]: unknown };
type Fields = Record<string, Schema<unknown, boolean>>;
type Shape<F extends Fields> = { [K in keyof F as F[K]["optional"] extends true ? never : K]: Infer<F[K]> } & {
  [K in keyof F as F[K]["optional"] extends true ? K : never]?: Infer<F[K]>;
};

const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const join = (path: string, name: string): string => (path ? `${path}.${name}` : name);

function schema<Raw, T = Raw>(
  json: Record<string, unknown>,
  fits: (value: unknown) => boolean,
  convert: (value: Raw, path: string, strict: boolean) => T = (value) => value as unknown as T,
): Schema<T> {
  const load = (value: unknown, path: string, strict: boolean): T => {
    if (!fits(value)) {
      throw new Invalid(`${path}: must be ${json.enum ? `one of ${JSON.stringify(json.enum)}` : `a ${json.type}`}`);
    }
    return convert(value as Raw, path, strict);
  };
  return { json, optional: false, load };
}

function object<F extends Fields>(fields: F, keywords: Keywords<Partial<Shape<F>>> = {}): Schema<Shape<F>> {
  const entries = Object.entries(fields);
  const required = entries.filter(([, field]) => !field.optional && !("default" in field.json)).map(([name]) => name);
  const json = {
    type: "object",
    properties: entries.length ? Object.fromEntries(entries.map(([name, field]) => [name, field.json])) : undefined,
    required: required.length ? required : undefined,
    ...keywords,
  };
  return schema(json, isMap, (value: Record<string, unknown>, path, strict) => {
    const unknown = Object.keys(value).find((name) => !Object.hasOwn(fields, name));
    if (strict && unknown !== undefined) {
      const known = entries.map(([name]) => `\`${name}\``).join(", ") || "none";
      throw new Invalid(`${join(path, unknown)}: unknown field \`${unknown}\`, expected one of ${known}`);
    }
    const loaded = entries.flatMap(([name, field]) => {
      const given = (Object.hasOwn(value, name) ? value[name] : undefined) ?? field.json.default;
      if (given === undefined && !field.optional) throw new Invalid(`${join(path, name)}: is required`);
      return given === undefined ? [] : [[name, field.load(given, join(path, name), strict)]];
    });
    return Object.fromEntries(loaded) as Shape<F>;
  });
}

export const s = {
  string: (keywords: Keywords<string> = {}): Schema<string> =>
    schema({ type: "string", ...keywords }, (value) => typeof value === "string"),
  integer: (keywords: Keywords<number> = {}): Schema<number> =>
    schema({ type: "integer", ...keywords }, Number.isInteger),
  number: (keywords: Keywords<number> = {}): Schema<number> => schema({ type: "number", ...keywords }, Number.isFinite),
  boolean: (keywords: Keywords<boolean> = {}): Schema<boolean> =>
    schema({ type: "boolean", ...keywords }, (value) => typeof value === "boolean"),
  enum: <const T extends string>(choices: readonly T[], keywords: Keywords<NoInfer<T>> = {}): Schema<T> =>
    schema({ type: "string", enum: choices, ...keywords }, (value) => choices.includes(value as T)),
  any: (keywords: Keywords<Json> = {}): Schema<Json> =>
    schema({ "x-kubernetes-preserve-unknown-fields": true, ...keywords }, () => true),
  array: <T>(items: Schema<T>, keywords: Keywords<T[]> = {}): Schema<T[]> =>
    schema({ type: "array", items: items.json, ...keywords }, Array.isArray, (list: unknown[], path, strict) =>
      list.map((item, at) => items.load(item, `${path}[${at}]`, strict)),
    ),
  map: <T>(values: Schema<T>, keywords: Keywords<Record<string, T>> = {}): Schema<Record<string, T>> =>
    schema({ type: "object", additionalProperties: values.json, ...keywords }, isMap, (map: object, path, strict) =>
      Object.fromEntries(
        Object.entries(map).map(([name, value]) => [name, values.load(value, join(path, name), strict)]),
      ),
    ),
  object,
  optional: <T>(inner: Schema<T>): Schema<T, true> => ({ ...inner, optional: true }),
};
