tags: { extras: true }
global: { parts: false, region: asia }
second: { global: { region: own }, limits: { cpu: 4 } }
