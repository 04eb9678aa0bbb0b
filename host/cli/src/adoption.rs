//! Makes running objects the children of one parent: all of them, or none.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use operon_controller::api::Selection;
use operon_core::{
    adoption, diff,
    handover::Takeover,
    json,
    kind::Kind,
    names,
    object::Object,
    output::{Child, Output},
    plan::Live,
    program::Program,
    redact::Redactor,
    rejection::Meaning,
};
use operon_kit::builtin;
use serde_json::Value;

use crate::{
    diff_report::{field_line, plainly},
    served::Served,
};

/// A render may name further children once it sees the first ones.
const ROUNDS: usize = 8;

pub struct Adoption<'a> {
    served: &'a Served<'a>,
    spared: &'a [String],
    objects: Vec<(Child, Object)>,
    pub preview: Vec<String>,
    pub disruptions: Vec<String>,
}

impl<'a> Adoption<'a> {
    /// Fails if any of the objects can't be taken, or if the API server would refuse what the plugin makes of it.
    pub async fn plan(
        served: &'a Served<'a>,
        program: &Program,
        parent: &Object,
        spared: &'a [String],
    ) -> Result<Self> {
        let (output, found, redactor) = discover(served, program, parent).await?;
        let (api, kind) = (served.api(), served.kind()?);
        let mut adoption = Self { served, spared, objects: Vec::new(), preview: Vec::new(), disruptions: Vec::new() };
        let mut changes = Vec::new();
        for child in output.children {
            let (address, subject) =
                (&child.address, format!("{} {}", child.address.kind.name, child.address.name.name));
            let refused = |error: operon_controller::api::Error| {
                anyhow::anyhow!("{address} would be rejected: {}", error.scrubbed(&redactor))
            };
            let Some(live) = found.iter().find(|live| live.is_at(address)).map(|live| &*live.object) else {
                match api.try_create(&address.kind, &child.object).await {
                    Err(error) if !error.is_not_found() => return Err(refused(error)),
                    _ => adoption.preview.push(format!("+ {subject} is created")),
                }
                continue;
            };
            if live.is_child_of(parent, kind) {
                continue;
            }

            // The trial below replaces the object, which tolerates what the host's apply won't.
            if let Some(fault) = builtin::faults(&child.object).iter().find(|fault| fault.contains("an earlier item")) {
                bail!("{address} would be rejected: {fault}");
            }
            let (live, after) = loop {
                let live = served
                    .cluster
                    .get(&address.kind, &address.name)
                    .await?
                    .with_context(|| format!("{address} has gone"))?;
                check_free(&live, &child, parent, kind)?;
                match api
                    .put_strictly(&address.kind, &Takeover { child: &child, live: &live, spared }.outcome(), true)
                    .await
                {
                    Err(error) if error.meaning() == Meaning::Stale => {}
                    after => break (live, after.map_err(refused)?),
                }
            };
            let managers = Takeover { child: &child, live: &live, spared }.previous_managers();
            adoption.preview.push(format!(
                "! {subject} is taken from {}",
                if managers.is_empty() { "nobody".into() } else { managers.join(", ") }
            ));
            let fields = diff::between(&redactor, &address.kind, &live, &after);
            adoption.preview.extend(fields.iter().map(|change| field_line(&subject, change, &plainly)));
            changes.push((live.value(), after.value()));
            adoption.objects.push((child, live));
        }
        // A Service that stays as it is may lead to these pods too.
        for namespace in BTreeSet::from_iter(adoption.objects.iter().map(|(_, live)| live.name.namespace.clone())) {
            let services =
                served.cluster.list(&Kind::SERVICE, &Selection { namespace, ..Selection::default() }).await?;
            let others = services.iter().filter(|service| found.iter().all(|child| child.object.uid != service.uid));
            changes.extend(others.map(|service| (service.value(), service.value())));
        }
        adoption.disruptions = adoption::disruptions(&changes);
        Ok(adoption)
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// The host changes no child while one of them is someone else's, so it acts only after the last claim.
    /// `new` is the parent, unless it exists.
    pub async fn carry_out(&self, new: Option<&Value>) -> Result<()> {
        let (api, mut claimed) = (self.served.api(), Vec::new());
        let claim_all = async {
            for (child, seen) in &self.objects {
                claimed.push((child, self.claim(child, seen).await?));
            }
            if let Some(parent) = new {
                // As kubectl would, so that a later `kubectl apply` of the same file can remove a field.
                let (mut body, kubectl) = (parent.clone(), api.clone().with_manager("kubectl-client-side-apply"));
                body["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
                    parent.to_string().into();
                kubectl.create(self.served.kind()?, &body).await.context("can't create the parent")?;
            }
            anyhow::Ok(())
        };
        let Err(error) = claim_all.await else { return Ok(()) };
        for (child, live) in claimed {
            let undone = api
                .merge(
                    &child.address.kind,
                    &live.name,
                    &Takeover { child, live: &live, spared: self.spared }.retraction(),
                )
                .await;
            undone.with_context(|| format!("{error:#}, and {} can't be given back", child.address))?;
        }
        Err(error)
    }

    /// Returns the object as it was. Its status may have moved on since the preview, and its count too.
    async fn claim(&self, child: &Child, seen: &Object) -> Result<Object> {
        let (api, address) = (self.served.api(), &child.address);
        let content = |object: &Object| {
            let mut value = object.value();
            json::merge(
                &mut value,
                &serde_json::json!({ "metadata": null, "status": null, "spec": { "replicas": null } }),
            );
            (value, object.uid.clone(), object.controller.clone(), object.annotation(names::PARENT).map(String::from))
        };
        loop {
            let live = self
                .served
                .cluster
                .get(&address.kind, &address.name)
                .await?
                .filter(|live| content(live) == content(seen));
            let live = live.with_context(|| format!("{address} has changed since the preview"))?;
            match api
                .amend(&address.kind, &live, Takeover { child, live: &live, spared: self.spared }.claim(api.manager()))
                .await
            {
                Err(error) if error.meaning() == Meaning::Stale => {}
                claimed => return claimed.map(|_| live).with_context(|| format!("can't take {address}")),
            }
        }
    }
}

fn check_free(live: &Object, child: &Child, parent: &Object, kind: &Kind) -> Result<()> {
    let address = &child.address;
    match (&live.controller, live.annotation(names::PARENT)) {
        (Some(owner), _) => bail!("{address} is controlled by {} {}", owner.kind, owner.name),
        (_, Some(other)) if !live.names_only(parent, kind) => bail!("{address} belongs to {other}"),
        _ if live.deleting => bail!("{address} is being deleted"),
        _ => Ok(()),
    }
}

/// What the plugin renders once it is shown, as its children, the objects that have its children's names; and those.
async fn discover(served: &Served<'_>, program: &Program, parent: &Object) -> Result<(Output, Vec<Live>, Redactor)> {
    let (mut found, mut shown) = (Vec::<Live>::new(), Vec::new());
    for _ in 0..ROUNDS {
        let ((output, redactor), known) = (served.render(program, parent, &shown)?, found.len());
        for Child { address, object, .. } in &output.children {
            if found.iter().any(|live| live.is_at(address)) {
                continue;
            }
            let Some(live) = served.cluster.get(&address.kind, &address.name).await? else { continue };
            let (mut marked, marks) = (live.value(), &object["metadata"]["annotations"]);
            [names::KEY, names::PARENT]
                .into_iter()
                .for_each(|mark| marked["metadata"]["annotations"][mark] = marks[mark].clone());
            shown.push(Live {
                kind: address.kind.clone(),
                object: Object::parse(&address.kind, &marked.to_string())?.into(),
            });
            found.push(Live { kind: address.kind.clone(), object: live.into() });
        }
        if found.len() == known {
            return Ok((output, found, redactor));
        }
    }
    bail!("the plugin names other children each time")
}
