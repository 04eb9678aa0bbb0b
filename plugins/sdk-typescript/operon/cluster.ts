/** What the host says about the cluster. */

export class Cluster {
  /** The API server's, such as `v1.34.3` or `v1.30.4+k3s1`. Empty if it is unknown. */
  readonly version: string;
  readonly major: number | undefined;
  readonly minor: number | undefined;
  /** Those of the plugin's kinds that are served, such as `apps/v1/Deployment`, if the host says. */
  readonly kinds: readonly string[] | undefined;
  /** Every version and kind that is served, such as `apps/v1`. It takes the option `discovers`, and a cluster. */
  readonly apis: readonly string[] | undefined;

  /** Takes the `cluster` in the `context` of a call. An older host's has none. */
  constructor(facts?: { version?: string; kinds?: readonly string[]; apis?: readonly string[] }) {
    this.version = facts?.version ?? "";
    this.kinds = facts?.kinds;
    this.apis = facts?.apis;
    [this.major, this.minor] = /^v?(\d+)\.(\d+)/.exec(this.version)?.slice(1).map(Number) ?? [];
  }

  /** Whether it serves a kind that the plugin writes or reads. If the host doesn't say, every kind counts. */
  serves(apiVersion: string, kind: string): boolean {
    return this.kinds?.includes(`${apiVersion}/${kind}`) ?? true;
  }

  /** False if the version is unknown. */
  isOlderThan(major: number, minor: number): boolean {
    if (this.major === undefined || this.minor === undefined) return false;
    return this.major === major ? this.minor < minor : this.major < major;
  }
}
