package helm

import (
	"encoding/base64"
	"maps"
	"path"
	"strings"

	"github.com/gobwas/glob"
)

// Files is `.Files`, by path.
type Files map[string][]byte

// GetBytes is empty for a file that the chart lacks.
func (files Files) GetBytes(name string) []byte { return append([]byte{}, files[name]...) }

// Get is empty for a file that the chart lacks.
func (files Files) Get(name string) string { return string(files[name]) }

// Lines has no empty line for the newline that ends a file.
func (files Files) Lines(name string) []string {
	if len(files[name]) == 0 {
		return []string{}
	}
	return strings.Split(strings.TrimSuffix(files.Get(name), "\n"), "\n")
}

// Glob takes a broken pattern to match everything, as Helm does.
func (files Files) Glob(pattern string) Files {
	matcher, err := glob.Compile(pattern, '/')
	matching := maps.Clone(files)
	maps.DeleteFunc(matching, func(name string, _ []byte) bool { return err == nil && !matcher.Match(name) })
	return matching
}

// AsConfig gives the data of a ConfigMap, as YAML.
func (files Files) AsConfig() string {
	return files.asData(func(content []byte) string { return string(content) })
}

// AsSecrets gives the data of a Secret, as YAML.
func (files Files) AsSecrets() string { return files.asData(base64.StdEncoding.EncodeToString) }

func (files Files) asData(encode func([]byte) string) string {
	data := map[string]string{}
	for _, name := range sortedKeys(files) {
		data[path.Base(name)] = encode(files[name])
	}
	text, _ := toYAML(data)
	return text
}
