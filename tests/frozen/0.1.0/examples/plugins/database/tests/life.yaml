name: from creation to the final backup
plugin: builtin:database
parent: ../../../samples/database.yaml
secrets: { password: drawn-once }
observed: { servers: ready }
expect:
  ready: true
  children:
    credentials: { stringData: { password: drawn-once } }
    primary: { spec: { selector: { statefulset.kubernetes.io/pod-name: orders-0 } } }
    schedule: { spec: { schedule: "0 2 * * *" } }
steps:
  - parent: { spec: { version: "17" } }
    expect: { error: the major version can't change }
  - parent: { spec: { storage: 50Gi } }
    expect: { error: storage can't shrink }
  - delete: true
    expect: { deleted: false, status: { phase: Deleting }, actions: { final-backup: create } }
  - observed: { final-backup: failed }
    expect: { reason: JobFailed, message: skip-finalize, conditions: { BackupComplete: { reason: NotYetDue } } }
  - observed: { final-backup: ready }
    expect: { deleted: true, actions: { backups: keep, servers: delete } }
---
name: turning backups off keeps their volume
plugin: builtin:database
parent: ../../../samples/database.yaml
steps:
  - parent: { spec: { backup: { enabled: false } } }
    expect: { actions: { backups: keep, schedule: delete } }
