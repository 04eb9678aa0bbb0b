//! The part of a preview that needs the API server: a dry run of each distinct change.

use operon_core::{
    diff::{Summary, Trial},
    json, names,
    rejection::Meaning,
};

use crate::api::{self, Api};

/// Tries each group's example. A fault of the server's, or of our rights, is an error and no verdict.
pub async fn dry_run(api: &Api, summary: &mut Summary) -> api::Result<()> {
    for example in summary.examples() {
        for at in 0..example.children.len() {
            let child = &example.children[at];
            let Some(mut body) = child.write.clone() else { continue };
            // An existing child's status may have moved on since it was read. Its UID still guards the write.
            let exists = body["metadata"].get("uid").is_some();
            if exists {
                json::remove(&mut body, &["metadata".into(), "resourceVersion".into()]);
            }
            let trial = match api.try_apply(&child.address.kind, &body).await {
                Ok(_) => Trial::Accepted,
                // Its namespace is a child too, and is yet to be made.
                Err(error) if error.is_not_found() => Trial::Accepted,
                Err(error) => match error.meaning() {
                    Meaning::Immutable => Trial::Immutable(error.to_string()),
                    Meaning::Invalid => Trial::Rejected(error.to_string()),
                    Meaning::Stale if !exists && is_anothers(api, child, &body).await? => {
                        Trial::Rejected("another object has its name".into())
                    }
                    Meaning::Stale | Meaning::OwnerKindUnknown => Trial::Accepted,
                    Meaning::Forbidden if error.is_namespace_terminating() => Trial::Accepted,
                    // A quota or a policy, and not RBAC.
                    Meaning::Forbidden if !error.to_string().contains(" User \"") => Trial::Rejected(error.to_string()),
                    _ => return Err(error.scrubbed(&example.redactor)),
                },
            };
            example.learn(at, trial);
        }
    }
    Ok(())
}

async fn is_anothers(api: &Api, child: &operon_core::diff::ChildChange, body: &serde_json::Value) -> api::Result<bool> {
    let found = api.get(&child.address.kind, &child.address.name).await?;
    Ok(found.is_some_and(|found| {
        let metadata = &body["metadata"];
        found.family()
            != metadata["ownerReferences"][0]["uid"].as_str().or(metadata["annotations"][names::PARENT].as_str())
    }))
}
