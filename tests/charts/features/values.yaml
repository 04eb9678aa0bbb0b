global: { region: eu, nested: { a: 1, b: 2 } }
tags: { extras: false }
first: { limits: { cpu: 2 } }
name: default
big: 12345678
unset: null
answer: yes
table: { kept: 1, dropped: 2, empty: null, inner: { a: 1, b: 2 } }
list: [a, b]
text: '{{ .Release.Name }} in {{ include "shared.place" . }}'
anchors:
  one: &one { a: 1 }
  two: { <<: *one, b: 2 }
extra: []
