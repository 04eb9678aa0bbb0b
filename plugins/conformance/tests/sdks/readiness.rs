//! A case gives a child, and expects its health, reason and message. `kstatus` is there where that library differs.

use operon_sdk::{Health, json, readiness};

use crate::languages::{check_python, check_rust, check_typescript};

pub const TABLE: &str = "readiness.json";

#[test]
fn rust_judges_each_child_as_the_table_does() {
    check_rust(TABLE, |child| {
        let verdict = readiness::of(child);
        let health = match verdict.health {
            Health::Ready => "ready",
            Health::Progressing => "progressing",
            Health::Failed => "failed",
        };
        json!([health, verdict.reason, verdict.message])
    });
}

#[test]
fn python_judges_each_child_as_the_table_does() {
    check_python(TABLE, "lambda child: [(said := readiness(child)).health, said.reason, said.message]");
}

#[test]
fn typescript_judges_each_child_as_the_table_does() {
    check_typescript(TABLE, "(child) => ['health', 'reason', 'message'].map((part) => operon.readiness(child)[part])");
}
