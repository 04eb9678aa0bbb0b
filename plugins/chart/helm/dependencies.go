package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Resolve gives the chart as these values have it, with only the subcharts that they turn on; and all of its values.
func (chart *Chart) Resolve(given Map) (*Chart, Map, error) {
	resolved, err := chart.WithAliases()
	if err == nil {
		err = resolved.dropDisabled(given, "")
	}
	if err == nil {
		err = resolved.importValues()
	}
	if err != nil {
		return nil, nil, err
	}
	values, err := resolved.withDefaults(given, nullsDelete)
	return resolved, values, err
}

// WithAliases gives a copy that has a subchart for each dependency, under the name by which its values go.
func (chart *Chart) WithAliases() (*Chart, error) {
	// Read now, so that all copies share the work.
	if _, err := chart.Defaults(); err != nil {
		return nil, err
	}
	copied := *chart
	copied.Subcharts, copied.Dependencies = nil, slices.Clone(chart.Dependencies)
	add := func(subchart *Chart, alias string) error {
		named, err := subchart.WithAliases()
		if err == nil {
			named.Name = cmp.Or(alias, named.Name)
			copied.Subcharts = append(copied.Subcharts, named)
		}
		return err
	}
	for _, subchart := range chart.Subcharts {
		if !slices.ContainsFunc(chart.Dependencies, subchart.meets) {
			if err := add(subchart, ""); err != nil {
				return nil, err
			}
		}
	}
	for index, dependency := range chart.Dependencies {
		if found := slices.IndexFunc(chart.Subcharts, func(subchart *Chart) bool { return subchart.meets(dependency) }); found >= 0 {
			if err := add(chart.Subcharts[found], dependency.Alias); err != nil {
				return nil, err
			}
		}
		copied.Dependencies[index].Name = cmp.Or(dependency.Alias, dependency.Name)
	}
	return &copied, nil
}

func (chart *Chart) meets(dependency Dependency) bool {
	return chart.Name == dependency.Name && isInRange(chart.Version, dependency.Version)
}

func isInRange(version, allowed string) bool {
	parsed, versionError := semver.NewVersion(version)
	constraint, rangeError := semver.NewConstraint(allowed)
	return versionError == nil && rangeError == nil && constraint.Check(parsed)
}

// dropDisabled reads conditions from the outermost values, in which this chart's are under the prefix.
func (chart *Chart) dropDisabled(outermost Map, prefix string) error {
	if len(chart.Dependencies) == 0 {
		return nil
	}
	values, err := chart.withDefaults(outermost, nullsDelete)
	if err != nil {
		return err
	}
	chart.Dependencies = slices.DeleteFunc(chart.Dependencies, func(dependency Dependency) bool {
		isOff := !dependency.isEnabled(values, prefix)
		chart.Subcharts = slices.DeleteFunc(chart.Subcharts, func(subchart *Chart) bool { return isOff && subchart.Name == dependency.Name })
		return isOff
	})
	for _, subchart := range chart.Subcharts {
		if err := subchart.dropDisabled(values, prefix+subchart.Name+"."); err != nil {
			return err
		}
	}
	return nil
}

// The first condition that has a boolean decides. Failing that, it is off only if its tags are false or unset.
func (dependency Dependency) isEnabled(values Map, prefix string) bool {
	for condition := range strings.SplitSeq(strings.TrimSpace(dependency.Condition), ",") {
		if holds, isBoolean := at(values, prefix+condition).(bool); isBoolean {
			return holds
		}
	}
	tags, _ := values["tags"].(Map)
	anyIs := func(wanted bool) bool {
		return slices.ContainsFunc(dependency.Tags, func(tag string) bool { return tags[tag] == wanted })
	}
	return anyIs(true) || !anyIs(false)
}

// imports gives each entry of import-values in its long form.
func (dependency Dependency) imports() (all []map[string]string) {
	for _, entry := range dependency.ImportValues {
		switch entry := entry.(type) {
		case string:
			all = append(all, map[string]string{"child": "exports." + entry, "parent": "."})
		case Map:
			all = append(all, map[string]string{"child": fmt.Sprint(entry["child"]), "parent": fmt.Sprint(entry["parent"])})
		}
	}
	return all
}

// importValues makes a chart's defaults take in its subcharts', and under them what it imports.
func (chart *Chart) importValues() error {
	for _, subchart := range chart.Subcharts {
		if err := subchart.importValues(); err != nil {
			return err
		}
	}
	if len(chart.Dependencies) == 0 {
		return nil
	}
	defaults, err := chart.withDefaults(Map{}, nullsStay)
	if err != nil {
		return err
	}
	imported := Map{}
	for _, dependency := range chart.Dependencies {
		for _, entry := range dependency.imports() {
			table, isTable := at(defaults, dependency.Name+"."+entry["child"]).(Map)
			if !isTable {
				continue
			}
			table = Copy(table)
			for _, name := range slices.Backward(strings.FieldsFunc(entry["parent"], func(character rune) bool { return character == '.' })) {
				table = Map{name: table}
			}
			fillIn(imported, table, nullsStay)
		}
	}
	chart.defaults = fillIn(defaults, imported, nullsStay)
	return nil
}
