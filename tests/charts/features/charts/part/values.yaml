global: { region: us, own: true, nested: { c: 3 } }
limits: { cpu: 1, memory: 1Gi }
exports: { common: { name: exported, port: 80 } }
