//! A release's command lines and test cases, which need no cluster.

use super::RELEASES;
use crate::harness::*;

/// The parser stops at `--help`, having checked all that comes before it. So nothing is run, and a name that has
/// become a hidden alias counts.
fn is_accepted(line: &str) -> bool {
    Ran::of(operon().args(line.split(' ')).arg("--help")).code == Some(0)
}

#[test]
fn every_command_flag_and_value_is_still_accepted() {
    for wrong in ["nonsense", "diff --nonsense", "diff -o=nonsense", "rollout nonsense", "run --resync=x", "ui x"] {
        assert!(!is_accepted(wrong), "`{wrong} --help` passes, so this test proves nothing");
    }
    for release in RELEASES {
        let refused: Vec<_> = release.lines("commands.txt").into_iter().filter(|line| !is_accepted(line)).collect();
        assert!(refused.is_empty(), "operon {} accepted these: {refused:#?}", release.0);
    }
}

#[test]
fn the_cases_of_the_built_in_plugins_and_samples_still_pass() {
    for release in RELEASES {
        for folder in ["plugins/database/tests", "plugins/dotnetapp/tests", "samples/templates/tests"] {
            Ran::of(operon().arg("test").arg(release.path("examples").join(folder))).ok();
        }
    }
}
