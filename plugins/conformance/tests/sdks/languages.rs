//! Runs a table of cases through an SDK. Each case has a `name`, what is `given`, and what to `expect`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde_json::Value;

const TYPESCRIPT: &str = "typescript@7.1.2";

pub fn cases(table: &str) -> Vec<Value> {
    let text = fs::read_to_string(table_path(table)).expect("the table can be read");
    serde_json::from_str(&text).expect("the table is a list in JSON")
}

pub fn check_rust(table: &str, answer: impl Fn(&Value) -> Value) {
    compare(table, &cases(table).iter().map(|case| answer(&case["given"])).collect::<Vec<_>>());
}

/// `answer` is the source of a function from what is given, with the SDK's names in scope.
pub fn check_python(table: &str, answer: &str) {
    let script = format!(
        "import json, sys
from operon import *
print(json.dumps([({answer})(case['given']) for case in json.load(sys.stdin)]))"
    );
    check(table, Command::new("python3").args(["-B", "-c", &script]).current_dir(repository("plugins/sdk-python")));
}

/// `answer` is the source of a function from what is given, with the SDK as `operon`.
pub fn check_typescript(table: &str, answer: &str) {
    static COMPILED: LazyLock<PathBuf> = LazyLock::new(compile_typescript);
    let script = format!(
        "const operon = require('./index.js');
        const cases = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));
        console.log(JSON.stringify(cases.map((one) => ({answer})(one.given))));"
    );
    check(table, Command::new("node").args(["-e", &script]).current_dir(&*COMPILED));
}

fn compile_typescript() -> PathBuf {
    let modules = output(Command::new(repository("scripts/node-tools.sh")).args(["typescript", TYPESCRIPT]));
    let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sdk-typescript");
    let mut tsc = Command::new(Path::new(modules.trim()).join(".bin/tsc"));
    tsc.args(["--strict", "--target", "es2022", "--module", "nodenext", "--rewriteRelativeImportExtensions"]);
    output(tsc.arg("--outDir").arg(&compiled).arg(repository("plugins/sdk-typescript/operon/index.ts")));
    compiled
}

fn check(table: &str, command: &mut Command) {
    let printed = output(command.stdin(File::open(table_path(table)).expect("the table can be read")));
    compare(table, &serde_json::from_str::<Vec<Value>>(&printed).expect("the answers are a list in JSON"));
}

fn compare(table: &str, answers: &[Value]) {
    let cases = cases(table);
    assert!(!cases.is_empty() && cases.len() == answers.len(), "{} answers to {} cases", answers.len(), cases.len());
    let wrong = cases.iter().zip(answers).filter(|(case, answer)| case["expect"] != **answer);
    let report: String =
        wrong.map(|(case, answer)| format!("\n{}: expected {}, got {answer}", case["name"], case["expect"])).collect();
    assert!(report.is_empty(), "{table}:{report}");
}

fn output(command: &mut Command) -> String {
    let program = command.get_program().to_string_lossy().into_owned();
    let ran =
        command.output().unwrap_or_else(|error| panic!("this test needs `{program}`, which can't be run: {error}"));
    let [printed, errors] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(ran.status.success(), "`{program}` failed:\n{printed}{errors}");
    printed
}

fn table_path(table: &str) -> PathBuf {
    repository("plugins/conformance").join(table)
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
