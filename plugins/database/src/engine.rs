//! What differs between the engines.

use crate::api::Engine;

pub struct Traits {
    pub name: &'static str,
    pub port: u16,
    /// Defines the shell functions that [`Engine::script`] calls.
    functions: &'static str,
}

impl Engine {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::Mysql, Self::Redis];

    pub fn traits(self) -> Traits {
        match self {
            Self::Postgres => {
                Traits { name: "postgres", port: 5432, functions: include_str!("../scripts/postgres.sh") }
            }
            Self::Mysql => Traits { name: "mysql", port: 3306, functions: include_str!("../scripts/mysql.sh") },
            Self::Redis => Traits { name: "redis", port: 6379, functions: include_str!("../scripts/redis.sh") },
        }
    }

    /// Nothing of a spec is ever in a script's text. It arrives in environment variables.
    pub fn script(self, main: &str) -> String {
        format!("set -euo pipefail\n{}{main}", self.traits().functions)
    }
}
