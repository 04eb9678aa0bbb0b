package helm

import (
	"io"
	"reflect"
	"text/template"
	"text/template/parse"
)

// ahead is what [Chart.Prepare] has made. An engine may change any of it, so each part is handed out only once.
var ahead struct {
	set *template.Template
	// trees are those that each file defines, its own among them.
	trees map[string][]*parse.Tree
}

// Prepare does the work of the next render that no value has a say in. What fails is left for that to meet.
func (chart *Chart) Prepare() {
	for _, one := range chart.All() {
		one.compiledSchema, _ = one.CompileSchema()
	}
	whole, err := chart.WithAliases()
	if err != nil {
		return
	}
	engine, scopes := NewEngine(whole, nil), map[string]*scope{}
	engine.enter(whole, whole.Name, nil, scopes, nil)
	ahead.trees = map[string][]*parse.Tree{}
	for file, scope := range scopes {
		alone, err := engine.templates.Clone()
		if err == nil {
			_, err = alone.New(file).Parse(scope.source(file))
		}
		if err == nil {
			for _, defined := range alone.Templates() {
				ahead.trees[file] = append(ahead.trees[file], defined.Tree)
			}
		}
	}
	ahead.set = engine.templates
	rehearse()
}

// rehearse fills the caches in which reflect notes how to call a function of each signature, and to write YAML.
func rehearse() {
	for _, function := range functions() {
		reflect.MakeFunc(reflect.TypeOf(function), nil)
	}
	const text = `{{ define "a" }}{{ end }}{{ include "a" . }}{{ printf "%v" (not (eq .a 1)) }}{{ toYaml . }}{{ index . "a" }}`
	set := new(Engine).bind(template.New("").Funcs(functions()))
	_ = template.Must(set.Parse(text)).Execute(io.Discard, Values{"a": 1, "b": []any{Map{"c": ""}}})
}

// emptySet has Helm's functions, and no template.
func emptySet() (set *template.Template) {
	if set, ahead.set = ahead.set, nil; set == nil {
		set = template.New("tpl").Funcs(functions())
	}
	return set
}

// add parses a file into the engine's set.
func (engine *Engine) add(file string, scope *scope) (err error) {
	own, trees := engine.templates.New(file), ahead.trees[file]
	if delete(ahead.trees, file); trees == nil {
		_, err = own.Parse(scope.source(file))
	}
	for _, tree := range trees {
		if _, err := own.AddParseTree(tree.Name, tree); err != nil {
			return err
		}
	}
	return err
}
