kind: NotRendered
