package main

import (
	"fmt"
	"slices"
	"strings"

	"operon.dev/chart/helm"
	operon "operon.dev/sdk"
)

const rbac = "rbac.authorization.k8s.io"

func isRole(object operon.Object) bool {
	return groupOf(operon.TextAt(object, "apiVersion")) == rbac && strings.HasSuffix(operon.TextAt(object, "kind"), "Role")
}

func namesTheTrial(value any) bool {
	text := fmt.Sprint(value)
	return strings.Contains(text, trialName) || strings.Contains(text, trialNamespace)
}

// leadsToAnyRight tells a rule that the host would refuse to hand on.
func leadsToAnyRight(rule any) bool {
	has := func(field string, names ...string) bool {
		return slices.ContainsFunc(operon.ItemsAt(rule, field), func(name any) bool { return name == "*" || slices.Contains(names, operon.TextAt(name)) })
	}
	return has("verbs", "escalate", "bind") && has("apiGroups", rbac) && has("resources", "roles", "clusterroles")
}

// delegation gives what the roles and bindings of the trials hand on, after what the config states.
func delegation(tried []helm.Rendered, stated *operon.Delegation) *operon.Delegation {
	if stated == nil {
		stated = &operon.Delegation{}
	}
	all, own := *stated, map[[2]string]bool{}
	for _, rendered := range tried {
		if !isRole(rendered.Object) {
			continue
		}
		own[[2]string{operon.TextAt(rendered.Object, "kind"), operon.TextAt(rendered.Object, "metadata", "name")}] = true
		for _, written := range operon.ItemsAt(rendered.Object, "rules") {
			rule := forAnyParent(written)
			isKnown := slices.ContainsFunc(all.Rules, func(known operon.Object) bool { return fmt.Sprint(known) == fmt.Sprint(rule) })
			if rule != nil && !isKnown && !leadsToAnyRight(rule) {
				all.Rules = append(all.Rules, rule)
			}
		}
	}
	for _, rendered := range tried {
		kind, name := operon.TextAt(rendered.Object, "roleRef", "kind"), operon.TextAt(rendered.Object, "roleRef", "name")
		names := &all.ClusterRoles
		if kind == "Role" {
			names = &all.Roles
		}
		if name != "" && !own[[2]string{kind, name}] && !namesTheTrial(name) && !slices.Contains(*names, name) {
			*names = append(*names, name)
		}
	}
	return &all
}

// forAnyParent drops the names of a rule that has the release's among them. It is nil for a rule that grants nothing.
func forAnyParent(written any) operon.Object {
	rule := operon.Object{}
	for _, field := range []string{"verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs"} {
		var names []any
		for _, name := range operon.ItemsAt(written, field) {
			names = append(names, operon.TextAt(name))
		}
		if len(names) > 0 && (field != "resourceNames" || !(namesTheTrial(names) || slices.Contains(names, ""))) {
			rule[field] = names
		}
	}
	isOnResources := rule["apiGroups"] != nil && rule["resources"] != nil
	if rule["verbs"] == nil || isOnResources == (rule["nonResourceURLs"] != nil) {
		return nil
	}
	return rule
}
