//! Results as the JUnit XML that CI systems read.

use super::runner::Verdict;
use crate::logging::one_line;

pub fn report(results: &[Verdict]) -> String {
    let totals = |results: &[Verdict]| {
        let failures = results.iter().filter(|result| !result.faults.is_empty()).count();
        let seconds: f64 = results.iter().map(|result| result.took.as_secs_f64()).sum();
        format!(r#"tests="{}" failures="{failures}" time="{seconds:.3}""#, results.len())
    };
    let mut xml =
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"operon\" {}>\n", totals(results));
    for suite in results.chunk_by(|a, b| a.file == b.file) {
        let file = escaped(&suite[0].file);
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(suite));
        for Verdict { name, took, faults, .. } in suite {
            xml += &format!(
                r#"    <testcase classname="{file}" name="{}" time="{:.3}""#,
                escaped(name),
                took.as_secs_f64()
            );
            let faults: Vec<_> = faults.iter().map(|fault| escaped(fault)).collect();
            xml += &match faults.first() {
                Some(first) => format!("><failure message=\"{first}\">{}</failure></testcase>\n", faults.join("\n")),
                None => "/>\n".into(),
            };
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

/// XML has no way to write most control characters, nor the last two of the basic plane.
fn escaped(text: &str) -> String {
    let text = one_line(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
