package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"operon.dev/chart/chance"
	"operon.dev/chart/helm"
	operon "operon.dev/sdk"
)

// item is one object of a release's manifest.
type item struct {
	helm.Rendered
	key  string
	kind operon.Kind
}

// isKept tells an object that Helm would never delete.
func (one item) isKept() bool {
	return slices.Contains(listIn(one.Object, "helm.sh/resource-policy"), "keep")
}

// renderer renders one parent's chart. What it lacks for that collects in `needs`.
type renderer struct {
	parent *input
	chart  *helm.Chart
	kinds  kinds
	needs  operon.Needs
	// drawn is what the memory is to have of the random values.
	drawn map[string]string
	// lookedUp are the Secrets that the chart has asked for, by [copyName].
	lookedUp map[string]bool
	// foundChildren are the lookups that a child has answered, by its key.
	foundChildren map[string]operon.Read
	// isBlind has every lookup find nothing, as in Helm's first render of a release.
	isBlind bool
	// mayVary is true once a random value or a lookup has made the live objects count.
	mayVary bool
}

// errNeeds stands for a render that is void until the host has met its needs.
var errNeeds = errors.New("it needs more input")

func newRenderer(parent *input) (*renderer, error) {
	chart, err := parent.Config.open()
	needs := operon.Needs{Related: map[string]operon.Read{}, Secrets: map[string]operon.GeneratedSecret{}}
	return &renderer{parent: parent, chart: chart, kinds: plainKinds(parent.Config), needs: needs, lookedUp: map[string]bool{}, foundChildren: map[string]operon.Read{}}, err
}

// recipe is for the seed, or for a key whose name has its size.
func recipe(name string) (secret operon.GeneratedSecret) {
	if _, err := fmt.Sscanf(name, "rsa-%d-", &secret.RSABits); err != nil {
		secret.Length = 64
	}
	return secret
}

// needs asks at once for the secrets that the last render did, which saves this one a pass.
func needs(parent *input) (operon.Needs, error) {
	secrets := map[string]operon.GeneratedSecret{}
	for _, name := range operon.ItemsAt(parent.Status, "generated") {
		if parent.GeneratesSecrets {
			secrets[operon.TextAt(name)] = recipe(operon.TextAt(name))
		}
	}
	return operon.Needs{Secrets: secrets}, nil
}

func (r *renderer) secret(name string) string {
	value, isMade := r.parent.Secrets[name]
	if !isMade {
		r.needs.Secrets[name] = recipe(name)
	}
	return value
}

// manifest gives all of the release's objects, hooks too.
func (r *renderer) manifest(release Release) ([]item, error) {
	parent := r.parent
	chart, values, err := r.chart.Resolve(parent.Config.values(parent.Spec))
	if err == nil {
		err = chart.Validate(values, "spec")
	}
	if err != nil {
		return nil, operon.Invalid("%v", err)
	}
	var engine *helm.Engine
	created, _ := time.Parse(time.RFC3339, operon.TextAt(parent.Object, "metadata", "creationTimestamp"))
	renewal := ""
	if asked := parent.Metadata.Annotations[renewAnnotation]; asked != "" {
		renewal = "-" + chance.Digest(asked)
	}
	draws := chance.New(chance.Source{
		Seed:       func() string { return r.secret("seed") },
		RSAKey:     func(name string) string { return r.secret(name + renewal) },
		File:       func() string { return engine.File },
		Now:        created,
		Remembered: remembered(parent),
		Renews:     renewal != "" && remembered(parent)[renewedEntry] != renewal[1:],
	})
	functions := draws.Functions()
	if !parent.Printing {
		functions["lookup"] = r.lookup
	}
	engine = helm.NewEngine(chart, functions)
	engine.Release = helm.Release{Name: parent.Metadata.Name, Namespace: parent.Metadata.Namespace, Revision: release.Revision, IsUpgrade: release.Revision > 1}
	engine.Capabilities = helm.NewCapabilities(parent.Cluster.Version, parent.Cluster.APIs)
	if parent.Coverage == "mark" {
		defer watchBranches(engine)()
	}
	pass := func(isProbe bool) ([]item, error) {
		draws.StartPass(isProbe)
		r.isBlind = isProbe && release.Revision == 1
		if values == nil {
			_, values, _ = r.chart.Resolve(parent.Config.values(parent.Spec))
		}
		objects, err := engine.Render(values)
		// The templates may have changed them.
		if values = nil; !r.needs.IsEmpty() {
			return nil, errNeeds
		} else if err != nil {
			return nil, operon.Invalid("%v", err)
		}
		return r.items(objects)
	}
	items, err := r.withChance(release, draws, pass)
	r.drawn, r.isBlind = draws.Memory(), false
	return items, err
}

// items checks the objects and gives them keys. Of two with one name the later counts, unless only that is a hook.
func (r *renderer) items(objects []helm.Rendered) (items []item, _ error) {
	for _, rendered := range objects {
		isUnused := isTest(rendered) && !r.parent.Config.Tests
		if (isUnused && !r.parent.Printing) || isUnknownHook(rendered) {
			continue
		}
		object, metadata := rendered.Object, operon.MapAt(rendered.Object, "metadata")
		apiVersion, name := operon.TextAt(object, "apiVersion"), operon.TextAt(object, "kind")
		if prefix := operon.TextAt(metadata, "generateName"); prefix != "" {
			metadata["name"] = cmp.Or(operon.TextAt(metadata, "name"), prefix+chance.Digest(r.parent.Metadata.Name + rendered.File)[:5])
			delete(metadata, "generateName")
		}
		if apiVersion == "" || name == "" || operon.TextAt(metadata, "name") == "" {
			if err := r.refuse("%s: it renders an object that lacks an apiVersion, a kind or a metadata.name", rendered.File); err != nil {
				return nil, err
			}
			continue
		}
		kind := r.kinds.find(apiVersion, name)
		if scope, isDeclared := r.parent.Writes[apiVersion+"/"+name]; isDeclared {
			kind.ClusterScoped = scope == "Cluster"
		} else if !isUnused {
			err := r.refuse("%s: the Plugin may not write %s %s. An admin can add that to `kinds` in its config", rendered.File, apiVersion, name)
			if err != nil {
				return nil, err
			}
		}
		metadata["namespace"] = cmp.Or(operon.TextAt(metadata, "namespace"), r.parent.Metadata.Namespace)
		if kind.ClusterScoped {
			delete(metadata, "namespace")
		}
		// Helm's API server would overwrite these, and the host refuses them.
		for _, field := range []string{"creationTimestamp", "resourceVersion", "uid", "generation", "selfLink"} {
			delete(metadata, field)
		}
		one := item{rendered, r.key(kind, metadata), kind}
		if twin := slices.IndexFunc(items, func(earlier item) bool { return earlier.key == one.key }); twin < 0 {
			items = append(items, one)
		} else if !one.isHook() || items[twin].isHook() {
			items[twin] = one
		}
	}
	return items, nil
}

// refuse only warns of what is being printed, since `helm template` doesn't refuse it.
func (r *renderer) refuse(format string, arguments ...any) error {
	if !r.parent.Printing {
		return operon.Invalid(format, arguments...)
	}
	operon.Log(operon.Warn, format, arguments...)
	return nil
}

// key is the same for every parent where it can be, so that a preview can tell that they all change alike.
func (r *renderer) key(kind operon.Kind, metadata operon.Object) string {
	release, name := r.parent.Metadata, operon.TextAt(metadata, "name")
	key := strings.ToLower(kind.Name)
	if group := groupOf(kind.APIVersion); !isKubernetesOwn(kind.APIVersion) {
		key += "_" + group
	}
	if namespace := operon.TextAt(metadata, "namespace"); namespace != "" && namespace != release.Namespace {
		key += "_in_" + namespace
	}
	words := "-" + name + "-"
	if rest, isPrefixed := strings.CutPrefix(words, "-"+release.Name+"-"); isPrefixed {
		words = "-" + rest
	} else {
		words = "." + strings.Replace(words, "-"+release.Name+"-", "-RELEASE-", 1)[1:]
	}
	if kind.ClusterScoped {
		words = strings.Replace(words, "-"+release.Namespace+"-", "-NAMESPACE-", 1)
	}
	key += strings.TrimSuffix(words, "-")
	plain := strings.Map(func(character rune) rune {
		if character < unicode.MaxASCII && (unicode.IsLetter(character) || unicode.IsDigit(character)) || character == '-' || character == '.' {
			return character
		}
		return '_'
	}, key)
	if plain != key || len(key) > 200 {
		return plain[:min(len(plain), 200)] + "." + chance.Digest(key)
	}
	return key
}
