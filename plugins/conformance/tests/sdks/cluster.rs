//! A case gives the `context` of a call, and expects what an SDK makes of it.

use operon_sdk::{Cluster, json};

use crate::languages::{check_python, check_rust, check_typescript};

const TABLE: &str = "cluster.json";

#[test]
fn rust_reads_each_context_as_the_table_does() {
    check_rust(TABLE, |context| {
        let cluster = Cluster::from_context(context);
        json!({
            "version": [cluster.version(), cluster.major(), cluster.minor()],
            "isBefore1.30": cluster.is_older_than(1, 30),
            "servesJobs": cluster.serves("batch/v1", "Job"),
        })
    });
}

#[test]
fn python_reads_each_context_as_the_table_does() {
    let answer = "lambda context: {
        'version': [(cluster := Cluster.from_context(context)).version, cluster.major, cluster.minor],
        'isBefore1.30': cluster.is_older_than(1, 30),
        'servesJobs': cluster.serves('batch/v1', 'Job'),
    }";
    check_python(TABLE, answer);
}

#[test]
fn typescript_reads_each_context_as_the_table_does() {
    let answer = "(context, cluster = new operon.Cluster(context.cluster)) => ({
        version: [cluster.version, cluster.major, cluster.minor],
        'isBefore1.30': cluster.isOlderThan(1, 30),
        servesJobs: cluster.serves('batch/v1', 'Job'),
    })";
    check_typescript(TABLE, answer);
}
