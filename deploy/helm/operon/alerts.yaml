groups:
  - name: operon
    rules:
      - alert: OperonHasNoLeader
        expr: absent(operon_leader == 1)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No Operon host leads, so nothing is reconciled." }
      - alert: OperonWatchIsStale
        expr: max by (plugin, resource) (operon_watch_stale) == 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Changes to {{ $labels.resource }} go unseen." }
      - alert: OperonPluginTraps
        expr: sum by (plugin) (increase(operon_plugin_traps_total[15m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The plugin {{ $labels.plugin }} crashes or breaks a limit." }
      - alert: OperonParentsAreUnready
        expr: max by (plugin) (1 - operon_parents_ready / operon_parents) > 0.1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "More than a tenth of the objects of {{ $labels.plugin }} aren't Ready." }
