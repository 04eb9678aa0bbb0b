host: db
login: first
