big: null
new: null
mode: safe
table: { dropped: null, other: null, inner: { a: null } }
first: { limits: { memory: null } }
global: { nested: { a: null } }
