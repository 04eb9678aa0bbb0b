//! A Database becomes a StatefulSet with its credentials, Services and backups.

mod api;
mod children;
mod engine;
mod health;

use operon_sdk::{
    Api, Assessment, Child, Cleanup, Column, Description, Error, Input, Kind, Needs, Output, Plugin, Secret, Selection,
    Verdict, readiness,
};

use crate::api::{Config, Engine, Phase, Spec, Status};

const PASSWORD: &str = "password";

pub struct Database;
type Db = Input<Database>;
operon_sdk::export!(Database);

fn pods() -> Kind {
    Kind::new("v1", "Pod", "pods")
}

impl Plugin for Database {
    type Spec = Spec;
    type Status = Status;
    type Config = Config;

    fn describe(config: &Config) -> Result<Description, Error> {
        if let Some(unknown) =
            config.images.keys().find(|name| Engine::ALL.iter().all(|engine| engine.traits().name != *name))
        {
            return Err(Error::Invalid(format!("images.{unknown}: the engines are postgres, mysql and redis")));
        }
        let api = Api::new("data.operon.dev/v1alpha1", "Database", "databases")
            .about("A PostgreSQL, MySQL or Redis server, with replicas and backups.")
            .short_name("db")
            .named_like_a_service()
            .rule(
                "self.metadata.name.size() <= 40",
                "metadata.name is a part of its Jobs' names, so it must be at most 40 characters",
            )
            .columns([
                Column::text("Engine", ".spec.engine"),
                Column::text("Version", ".status.currentVersion"),
                Column::text("Phase", ".status.phase"),
                Column::integer("Ready", ".status.readyReplicas"),
                Column::age(),
            ]);
        let kinds =
            [Kind::SECRET, Kind::STATEFUL_SET, Kind::SERVICE, Kind::PERSISTENT_VOLUME_CLAIM, Kind::CRON_JOB, Kind::JOB];
        let description = Description::new("database", env!("CARGO_PKG_VERSION"), api);
        Ok(kinds.into_iter().fold(description, Description::writes).reads(pods()).generates_secrets().finalizes())
    }

    fn needs(db: &Db) -> Result<Needs, Error> {
        let servers = Selection::labels(&format!("{}={}", children::SERVER_OF, db.metadata.name));
        Ok(Needs::new().secret(Secret::new(PASSWORD, 32).keep_after_parent()).objects("pods", pods(), servers))
    }

    fn render(db: &Db) -> Result<Output, Error> {
        // The final backup needs the first three. The servers' volumes aren't children, and Kubernetes keeps them.
        let servers =
            Child::new("servers", children::servers(db)).leave("/spec/volumeClaimTemplates").after("credentials");
        let needed = [
            Child::new("credentials", children::credentials(db, db.secret(PASSWORD)?)),
            Child::new("peers", children::peers_service(db)),
            servers,
        ];
        let mut all = Vec::from(needed.map(Child::keep_until_finalized));
        // One child must be owned: only by its lost owner reference can a host that was down tell `--cascade=orphan`.
        all.push(Child::new("primary", children::primary_service(db)));
        if db.spec.backup.enabled {
            let volume = Child::new("backups", children::backup_volume(db)).leave("/spec");
            all.push(volume.keep_when_omitted().keep_after_parent());
            all.push(Child::new("schedule", children::backup_schedule(db)));
        }
        Ok(Output::new(all))
    }

    fn assess(db: &Db) -> Result<Assessment<Status>, Error> {
        health::assess(db)
    }

    fn finalize(db: &Db) -> Result<Cleanup<Status>, Error> {
        if !db.spec.backup.enabled || db.child("servers").is_null() {
            return Ok(Cleanup::done());
        }
        let job = readiness::job(db.child("final-backup"));
        let verdict = Verdict { message: format!("The final backup: {}", job.message), ..job };
        let status = Status { phase: Phase::Deleting, ..health::assess(db)?.status };
        Ok(Cleanup {
            status,
            ..Cleanup::new(verdict, [Child::new("final-backup", children::final_backup(db)).leave("/spec")])
        })
    }
}

#[cfg(test)]
mod tests;
