package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"reflect"
	"slices"
	"testing"

	operon "operon.dev/sdk"
	"operon.dev/sdk/operontest"
)

// release is a parent of a chart that has these files, each after its name.
func release(t *testing.T, spec string, files ...string) operontest.Case {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	for file := range slices.Chunk(append(files, "Chart.yaml", "name: my_app\nversion: 1.0.0"), 2) {
		_ = entries.WriteHeader(&tar.Header{Name: "chart/" + file[0], Size: int64(len(file[1]))})
		_, _ = entries.Write([]byte(file[1]))
	}
	_, _ = entries.Close(), zipped.Close()
	return operontest.New(t, plugin, spec).Config(Config{Chart: archive.Bytes()})
}

func assertEqual(t *testing.T, actual, expected any) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("expected %v, got %v", expected, actual)
	}
}

func TestKindsAreFoundWhereNoDefaultRendersThem(t *testing.T) {
	said := release(t, `{}`, "templates/all.yaml", `{{- if .Values.never }}
apiVersion: {{ include "version" . }}
kind: Ingress
---
{{- if .Values.old }}
apiVersion: batch/v1beta1
{{- else }}
apiVersion: batch/v1
{{- end }}
kind: "CronJob" # nightly
---
apiVersion: apps/v1
kind: {{ .Values.kind }}
containers:
---
apiVersion: policy/v1beta1
kind: PodSecurityPolicy
---
kind: ClusterIssuer
apiVersion: cert-manager.io/v1
roleRef:
  kind: NotAChild
{{ lookup (include "version" .) "Service" "a" "b" }}
{{- end }}`).Describe()
	var found []string
	for _, kind := range slices.Concat(said.Writes, said.Reads) {
		found = append(found, kind.APIVersion+" "+kind.Plural+map[bool]string{true: " cluster"}[kind.ClusterScoped])
	}
	assertEqual(t, found, []string{
		"apps/v1 daemonsets", "apps/v1 deployments", "apps/v1 statefulsets", "batch/v1 cronjobs",
		"cert-manager.io/v1 clusterissuers cluster", "networking.k8s.io/v1 ingresses", "v1 services",
	})
	assertEqual(t, []string{said.Name, said.API.Kind}, []string{"my-app", "MyApp"})
}

func TestRightsComeFromTheRolesThatASwitchTurnsOn(t *testing.T) {
	said := release(t, `{}`, "values.yaml", "rbac: { create: false }", "templates/rights.yaml", `{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ .Release.Name }} }
rules:
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ .Release.Name }}], verbs: [get] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [fixed], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: viewer }
roleRef: { kind: ClusterRole, name: view }
{{- end }}`).Describe().Delegates
	assertEqual(t, []any{said.Rules[0]["resourceNames"], said.Rules[1]["resourceNames"], said.ClusterRoles}, []any{nil, []any{"fixed"}, []string{"view"}})
}

func TestKeysAreTheSameForEveryReleaseAndAnAutoscalerKeepsItsCount(t *testing.T) {
	chart := release(t, `{}`, "templates/all.yaml", `
{{- range list .Release.Name (print .Release.Name "-web") (print "web-" .Release.Name) "fixed" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: {{ . }} }
spec: { replicas: 1 }
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: {{ .Release.Name }}, annotations: { helm.sh/resource-policy: keep } }
spec: { scaleTargetRef: { kind: Deployment, name: {{ .Release.Name }} } }`)
	keys := []string{"deployment", "deployment-web", "deployment.web-RELEASE", "deployment.fixed", "horizontalpodautoscaler"}
	assertEqual(t, chart.Named("a", "other").Render().Keys(), keys)
	rendered := chart.Render()
	assertEqual(t, rendered.Keys(), keys)
	assertEqual(t, [][]string{rendered.Child(keys[0]).Leave, rendered.Child(keys[1]).Leave}, [][]string{{"/spec/replicas"}, nil})
	assertEqual(t, []bool{rendered.Child(keys[0]).KeepAfterParent, rendered.Child(keys[4]).KeepAfterParent}, []bool{false, true})
}

func TestALookupMayDependOnAnother(t *testing.T) {
	named := func(data operon.Object) operon.Object { return operon.Object{"data": data} }
	release(t, `{}`, "templates/a.yaml", `{{- $next := dig "data" "next" "" (lookup "v1" "ConfigMap" "default" "first") }}
apiVersion: v1
kind: ConfigMap
metadata: { name: a }
data: { found: "{{ if $next }}{{ (lookup "v1" "ConfigMap" "default" $next).data.count }}{{ end }}" }`).
		Related("v1 ConfigMap default first", named(operon.Object{"next": "second"})).
		Related("v1 ConfigMap default second", named(operon.Object{"count": 12345678})).
		Render().Child("configmap.a").AssertHas(`{"data": {"found": "12345678"}}`)
}

func TestGoingBackToAnEarlierChartIsARollback(t *testing.T) {
	last := Release{Step: Step{1, install, "a", "x"}, Stage: done}
	for _, next := range []Step{{2, upgrade, "a", "y"}, {3, upgrade, "b", "y"}, {4, upgrade, "c", "y"}, {2, rollback, "a", "y"}, {5, upgrade, "b", "y"}} {
		last = last.followedBy(Step{Chart: next.Chart, Spec: next.Spec})
		assertEqual(t, last.Step, next)
		assertEqual(t, last.followedBy(last.Step), last)
	}
}

const jobWith = "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: job\n  annotations:\n    "

func TestAHookHoldsTheReleaseUpHoweverItsEventIsNamed(t *testing.T) {
	const spec = `{"when": "post-install", "phase": "post", "owner": "helm.sh"}`
	for _, annotation := range []string{
		"helm.sh/hook: post-install",
		"helm.sh/hook: {{ .Values.when }}",
		"helm.sh/hook: {{ .Values.phase }}-install",
		`{{ dict (print .Values.owner "/hook") .Values.when | toJson }}`,
	} {
		release(t, spec, "templates/job.yaml", jobWith+annotation).Assess().AssertProgressing("WaitingForHook")
	}
}

func TestAHookForDeletionGetsAFinalizerOrIsRefused(t *testing.T) {
	const spec, wholesale = `{"when": "pre-delete", "marks": {"helm.sh/hook": "pre-delete"}}`, "{{ toYaml .Values.marks }}"
	for annotation, finalizes := range map[string]bool{
		`"helm.sh/hook": {{ .Values.when }}`:                                      true,
		`helm.sh/hook: Pre-Delete`:                                                true,
		`{{ if .Values.when }}helm.sh/hook: post-install{{- end }} {{/* why */}}`: false,
		`helm.sh/hook-weight: {{ .Values.weight }}`:                               false,
	} {
		assertEqual(t, []any{annotation, release(t, spec, "templates/job.yaml", jobWith+annotation).Describe().Finalizes}, []any{annotation, finalizes})
	}
	named := release(t, spec, "templates/job.yaml", jobWith+wholesale, "values.yaml", "# Such as a pre-delete hook.")
	assertEqual(t, []any{named.Describe().Finalizes, len(named.Render().Keys())}, []any{true, 0})
	unnamed := release(t, spec, "templates/job.yaml", jobWith+wholesale)
	assertEqual(t, unnamed.Describe().Finalizes, false)
	unnamed.AssertInvalid("only the spec makes this a hook for deletion")
}
