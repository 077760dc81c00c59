package zeinfo_test

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

func textOf(t testing.TB, data []byte) string {
	f, err := zebin.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return string(f.SectionOfType(zebin.SectionZeInfo).Data)
}

func ours(n *zeinfo.Node) string {
	var parts []string
	for c := range n.Children() {
		parts = append(parts, strings.TrimPrefix(c.Key+"="+ours(c), "="))
	}
	if parts == nil {
		return n.Text()
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func theirs(n *yaml.Node) string {
	var parts []string
	for i, c := range n.Content {
		if n.Kind != yaml.MappingNode {
			parts = append(parts, theirs(c))
		} else if i%2 == 1 {
			parts = append(parts, n.Content[i-1].Value+"="+theirs(c))
		}
	}
	if n.Kind == yaml.ScalarNode {
		return n.Value
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

const dialects = `# a comment
version: "1.\x32"   # another
kernels:
- name: 'it''s: #1'
  sizes: [ 1,2,
           3 ]
  empty:
  url: a:b#c
-
  nested:
    - x
    - y: 1
      z: []
last: 1
`

func TestAgreesWithYAMLLibrary(t *testing.T) {
	texts := []string{dialects, strings.ReplaceAll(dialects, "\n", " \r\n\r\n"), textOf(t, testbed.StoredZebin(t, "globals.acm-g10"))}
	for _, path := range testbed.OutsideZebins() {
		texts = append(texts, textOf(t, testbed.Read(t, path)))
	}
	for _, text := range texts {
		var document yaml.Node
		root, err := zeinfo.Parse(text)
		if libraryErr := yaml.Unmarshal([]byte(text), &document); err != nil || libraryErr != nil {
			t.Fatal(err, libraryErr)
		}
		if got, want := ours(root), theirs(document.Content[0]); got != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\n  b: 2\n":         "line 2: this key is not aligned",
		"a:\n    b: 1\n  c: 2\n": "line 3: this key is not aligned",
		"a:\n  b: 1\n  - c\n":    "line 3: this item is not aligned",
		"a:\n\tb: 1\n":           "line 2: a tab",
		"a: [1,\n 2]\nb 2\n":     `line 3: expected "key: value"`,
		"a: 'x\n":                "line 1: the quote is not closed",
		"a: [1, 2\nb: [3]\n":     "line 1: the bracket is not closed",
		"a: 'x' y\n":             "line 1: there is text after",
		"a: {b: 1}\n":            "line 1: a value that starts with '{'",
	} {
		if _, err := zeinfo.Parse(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(dialects)
	f.Fuzz(func(t *testing.T, text string) {
		root, err := zeinfo.Parse(text)
		if err != nil {
			return
		}
		ours(root)
		zeinfo.Check(root)
		for n := range root.Children() {
			if !strings.HasPrefix(text[n.At:], n.Value) {
				t.Fatalf("%q is not at offset %d", n.Value, n.At)
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	text := textOf(b, testbed.StoredZebin(b, "saxpy.tgllp"))
	for name, parse := range map[string]func() error{
		"zeinfo": func() error { _, err := zeinfo.Parse(text); return err },
		"yaml":   func() error { return yaml.Unmarshal([]byte(text), new(yaml.Node)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if err := parse(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
