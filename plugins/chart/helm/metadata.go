package helm

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/Masterminds/semver/v3"
)

// Metadata is Chart.yaml.
type Metadata struct {
	APIVersion, Name, Version, AppVersion, KubeVersion, Type string
	Description, Home, Icon, Condition, Tags                 string
	Deprecated                                               bool
	Sources, Keywords                                        []string
	Maintainers                                              []Maintainer
	Annotations                                              map[string]string
	Dependencies                                             []Dependency
}

// Maintainer is an entry of a chart's `maintainers`.
type Maintainer struct{ Name, Email, URL string }

// Dependency is an entry of a chart's `dependencies`.
type Dependency struct {
	Name, Version, Repository, Condition, Alias string
	Tags                                        []string
	ImportValues                                []any
}

func (chart *Chart) readMetadata(files Files) error {
	if _, isThere := files["Chart.yaml"]; !isThere {
		return errors.New("it has no Chart.yaml")
	}
	for _, name := range []string{"Chart.yaml", "requirements.yaml"} {
		fields, err := readYAML(string(files[name]), true)
		if err != nil {
			return yamlError(name, err)
		}
		chart.take(fieldsOf(fields))
	}
	chart.APIVersion = cmp.Or(chart.APIVersion, "v1")
	_, versionError := semver.NewVersion(chart.Version)
	switch {
	case chart.APIVersion != "v1" && chart.APIVersion != "v2":
		return fmt.Errorf("the apiVersion in Chart.yaml is %s, and only v1 and v2 are supported", chart.APIVersion)
	case chart.Name == "" || chart.Name != path.Base(chart.Name):
		return errors.New("its Chart.yaml needs a name, with no `/`")
	case versionError != nil:
		return fmt.Errorf("the version in Chart.yaml, `%s`, must be like 1.2.3", chart.Version)
	case !slices.Contains([]string{"", "application", "library"}, chart.Type):
		return errors.New("the type in Chart.yaml must be application or library")
	}
	return nil
}

func onOneLine(character rune) rune {
	if unicode.IsSpace(character) {
		return ' '
	} else if !unicode.IsPrint(character) {
		return -1
	}
	return character
}

// asTemplatesSee is `.Chart`.
func (chart *Chart) asTemplatesSee(isRoot bool) Map {
	maintainers, dependencies := []any{}, []any{}
	for _, one := range chart.Maintainers {
		maintainers = append(maintainers, Map{"Name": one.Name, "Email": one.Email, "URL": one.URL})
	}
	for _, one := range chart.Dependencies {
		dependencies = append(dependencies, Map{
			"Name": one.Name, "Version": one.Version, "Repository": one.Repository, "Condition": one.Condition,
			"Tags": anyList(one.Tags), "Enabled": true, "ImportValues": anyList(one.imports()), "Alias": one.Alias,
		})
	}
	return Map{
		"APIVersion": chart.APIVersion, "Name": chart.Name, "Version": chart.Version, "AppVersion": chart.AppVersion,
		"KubeVersion": chart.KubeVersion, "Type": chart.Type, "Description": chart.Description, "Home": chart.Home,
		"Icon": chart.Icon, "Condition": chart.Condition, "Tags": chart.Tags, "Deprecated": chart.Deprecated,
		"Sources": anyList(chart.Sources), "Keywords": anyList(chart.Keywords), "Maintainers": maintainers,
		"Annotations": chart.Annotations, "Dependencies": dependencies, "IsRoot": isRoot,
	}
}

func anyList[T any](items []T) []any {
	list := make([]any, len(items))
	for index, item := range items {
		list[index] = item
	}
	return list
}

// fields are a map of Chart.yaml by names in lower case, since Helm passes over their case. Decoding into a struct
// would cost every call half a millisecond of reflection.
type fields Map

func fieldsOf(value any) fields {
	table, _ := value.(Map)
	all := fields{}
	for name, inner := range table {
		all[strings.ToLower(name)] = inner
	}
	return all
}

func (all fields) text(name string) string { return asText(all[name]) }

func (all fields) list(name string) []any {
	items, _ := all[name].([]any)
	return items
}

func (all fields) texts(name string) (texts []string) {
	for _, item := range all.list(name) {
		texts = append(texts, asText(item))
	}
	return texts
}

// take adds what one file says.
func (metadata *Metadata) take(all fields) {
	for name, text := range map[string]*string{
		"apiversion": &metadata.APIVersion, "name": &metadata.Name, "version": &metadata.Version, "type": &metadata.Type,
		"appversion": &metadata.AppVersion, "kubeversion": &metadata.KubeVersion, "description": &metadata.Description,
		"home": &metadata.Home, "icon": &metadata.Icon, "condition": &metadata.Condition, "tags": &metadata.Tags,
	} {
		*text = strings.Map(onOneLine, cmp.Or(all.text(name), *text))
	}
	metadata.Deprecated = metadata.Deprecated || all["deprecated"] == true
	metadata.Sources = append(metadata.Sources, all.texts("sources")...)
	metadata.Keywords = append(metadata.Keywords, all.texts("keywords")...)
	if annotations, isTable := all["annotations"].(Map); isTable {
		metadata.Annotations = map[string]string{}
		for name, value := range annotations {
			metadata.Annotations[name] = asText(value)
		}
	}
	for _, item := range all.list("maintainers") {
		one := fieldsOf(item)
		metadata.Maintainers = append(metadata.Maintainers, Maintainer{one.text("name"), one.text("email"), one.text("url")})
	}
	if all["dependencies"] != nil {
		metadata.Dependencies = nil
	}
	for _, item := range all.list("dependencies") {
		one := fieldsOf(item)
		metadata.Dependencies = append(metadata.Dependencies, Dependency{
			one.text("name"), one.text("version"), one.text("repository"), one.text("condition"), one.text("alias"),
			one.texts("tags"), one.list("import-values"),
		})
	}
}
