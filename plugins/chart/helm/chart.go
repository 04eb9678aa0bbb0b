// Package helm renders a chart as Helm 4 does, with Go's text/template and Sprig. Helm's own packages for that import
// client-go, which would make the component several times as large.
package helm

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/Masterminds/semver/v3"
	"sigs.k8s.io/yaml"
)

// Map is a table of values, or an object.
type Map = map[string]any

// Chart is one chart with its subcharts. Each file is by its path within the chart.
type Chart struct {
	Metadata
	Templates, Files Files
	ValuesFile       []byte
	Schema           []byte
	Subcharts        []*Chart
	defaults         Map
}

// Metadata is Chart.yaml.
type Metadata struct {
	APIVersion, Name, Version, AppVersion, KubeVersion, Type string
	Description, Home, Icon, Condition, Tags                 string
	Deprecated                                               bool
	Sources, Keywords                                        []string
	Maintainers                                              []struct{ Name, Email, URL string }
	Annotations                                              map[string]string
	Dependencies                                             []Dependency
}

// Dependency is an entry of a chart's `dependencies`.
type Dependency struct {
	Name, Version, Repository, Condition, Alias string
	Tags                                        []string
	ImportValues                                []any `json:"import-values"`
}

// Open reads a chart's .tgz.
func Open(archive []byte) (*Chart, error) {
	files, err := unpack(archive)
	if err != nil {
		return nil, fmt.Errorf("it isn't a chart's .tgz: %w", err)
	}
	return fromFiles(files)
}

// unpack leaves out the folder that holds everything.
func unpack(archive []byte) (Files, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	for files, entries := (Files{}), tar.NewReader(unzipped); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		_, name, isInside := strings.Cut(strings.ReplaceAll(entry.Name, `\`, "/"), "/")
		if !isInside || entry.Typeflag != tar.TypeReg {
			continue
		}
		content := make([]byte, entry.Size)
		if _, err := io.ReadFull(entries, content); err != nil {
			return nil, err
		}
		files[path.Clean(name)] = bytes.TrimPrefix(content, []byte("\uFEFF"))
	}
}

func fromFiles(files Files) (*Chart, error) {
	chart, inner := &Chart{Templates: Files{}, Files: Files{}, ValuesFile: files["values.yaml"], Schema: files["values.schema.json"]}, map[string]Files{}
	if err := chart.readMetadata(files); err != nil {
		return nil, err
	}
	for name, content := range files {
		within, isOfSubchart := strings.CutPrefix(name, "charts/")
		switch {
		case name == "Chart.yaml", name == "Chart.lock", name == "values.yaml", name == "values.schema.json":
		case (name == "requirements.yaml" || name == "requirements.lock") && chart.APIVersion != "v1":
		case strings.HasPrefix(name, "templates/"):
			chart.Templates[name] = content
		case !isOfSubchart || path.Ext(name) == ".prov":
			chart.Files[name] = content
		case within[0] != '_' && within[0] != '.':
			folder, rest, _ := strings.Cut(within, "/")
			if inner[folder] == nil {
				inner[folder] = Files{}
			}
			inner[folder][rest] = content
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inner)) {
		open := func() (*Chart, error) { return fromFiles(inner[name]) }
		if path.Ext(name) == ".tgz" {
			open = func() (*Chart, error) { return Open(inner[name][""]) }
		}
		subchart, err := open()
		if err != nil {
			return nil, fmt.Errorf("charts/%s: %w", name, err)
		}
		chart.Subcharts = append(chart.Subcharts, subchart)
	}
	return chart, nil
}

func (chart *Chart) readMetadata(files Files) error {
	if _, isThere := files["Chart.yaml"]; !isThere {
		return errors.New("it has no Chart.yaml")
	}
	for _, name := range []string{"Chart.yaml", "requirements.yaml"} {
		if content := files[name]; content != nil {
			if err := yaml.Unmarshal(content, &chart.Metadata); err != nil {
				return yamlError(name, err)
			}
		}
	}
	chart.APIVersion = cmp.Or(chart.APIVersion, "v1")
	for _, text := range []*string{&chart.Name, &chart.Description, &chart.Home, &chart.Icon, &chart.AppVersion, &chart.KubeVersion} {
		*text = strings.Map(onOneLine, *text)
	}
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

// yamlError drops the steps by which the library came to it.
func yamlError(place string, err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("%s: %s", place, strings.TrimPrefix(strings.TrimPrefix(err.Error(), "error converting YAML to JSON: "), "yaml: "))
}

// All gives the chart and its subcharts at every depth.
func (chart *Chart) All() []*Chart {
	all := []*Chart{chart}
	for _, subchart := range chart.Subcharts {
		all = append(all, subchart.All()...)
	}
	return all
}

// CheckInstallable refuses what `helm install` does before it reads any value.
func (chart *Chart) CheckInstallable() error {
	if chart.Type == "library" {
		return fmt.Errorf("%s is a library chart, which has nothing to install", chart.Name)
	}
	for _, dependency := range chart.Dependencies {
		if !slices.ContainsFunc(chart.Subcharts, func(subchart *Chart) bool { return subchart.Name == dependency.Name }) {
			return fmt.Errorf("its dependency %s isn't in charts/. Run: helm dependency build", dependency.Name)
		}
	}
	return nil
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
