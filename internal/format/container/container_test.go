package container

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// tarOf takes names and contents in turn.
func tarOf(files ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for pair := range slices.Chunk(files, 2) {
		_ = w.WriteHeader(&tar.Header{Name: pair[0], Size: int64(len(pair[1])), Mode: 0o644})
		_, _ = w.Write([]byte(pair[1]))
	}
	w.Close()
	return out.String()
}

func zipOf(files ...string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for pair := range slices.Chunk(files, 2) {
		file, _ := w.Create(pair[0])
		_, _ = file.Write([]byte(pair[1]))
	}
	w.Close()
	return out.String()
}

func gzipOf(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(content))
	w.Close()
	return out.String()
}

func list(data string) (string, error) {
	p, err := Open([]byte(data), NewAllowance(len(data)))
	if err != nil {
		return "", err
	}
	defer p.Close()
	var files []string
	for _, f := range p.Files {
		if blob, err := f.Content(); err != nil {
			files = append(files, f.Path+"!")
		} else {
			files = append(files, fmt.Sprintf("%s=%.8s", f.Path, strings.Join(strings.Fields(string(blob.Data[:min(len(blob.Data), 100)])), "")))
			blob.Close()
		}
	}
	slices.Sort(files)
	return strings.Join(files, " "), nil
}

var (
	lower  = tarOf("etc/a", "1", "etc/b", "2", "var/log/x", "3", "opt/y", "4", "bin/z", "5")
	upper  = gzipOf(tarOf("etc/a", "6", "etc/.wh.b", "", "var/.wh..wh..opq", "", "var/new", "7", ".wh.opt", "", "bin", "8"))
	saved  = tarOf("manifest.json", `[{"Config":"c.json","Layers":["1/layer.tar","2/layer.tar"]}]`, "c.json", `{"created":"now"}`, "1/layer.tar", lower, "2/layer.tar", upper)
	layout = tarOf("oci-layout", "{}", "index.json", `{"manifests":[{"digest":"sha256:i"}]}`,
		"blobs/sha256/i", `{"manifests":[{"digest":"sha256:i"},{"digest":"sha256:absent"},{"digest":"sha256:m"}]}`,
		"blobs/sha256/m", `{"config":{"digest":"sha256:c"},"layers":[{"digest":"sha256:1"},{"digest":"sha256:2"}]}`,
		"blobs/sha256/c", "{}", "blobs/sha256/1", lower, "blobs/sha256/2", upper)
)

func TestListing(t *testing.T) {
	const applied = `(image configuration)={"archit bin=8 etc/a=6 var/new=7`
	two := tarOf("a", "1", "b", strings.Repeat("2", 600))
	for name, c := range map[string]struct{ data, want string }{
		"docker save":           {saved, applied},
		"OCI":                   {layout, applied},
		"another manifest.json": {tarOf("manifest.json", "[{}]"), "manifest.json=[{}]"},
		"paths that lead out":   {tarOf("./a", "1", "../a", "2", "/b//c", "3"), "../a=2 a=1 b/c=3"},
		"the later of two":      {tarOf("a", "1", "a", "2"), "a=2"},
		"both in a zip file":    {zipOf("a", "1", "a", "2"), "a#2=2 a=1"},
		"cut within a file":     {two[:1600], "(the rest)! a=1 b!"},
		"cut between files":     {two[:1024], "(the rest)! a=1"},
		"a wrong checksum":      {strings.Replace(zipOf("a", "one", "b", "two"), "\xf1\x86\x6c\x7a", "0000", 2), "a! b=two"},
	} {
		if got, err := list(c.data); got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestBombsMeetTheAllowance(t *testing.T) {
	allowance := new(Allowance)
	allowance.left.Store(20 << 20)
	bomb := []byte(gzipOf(strings.Repeat("\x00", 12<<20)))
	blob, err := Unpack(bomb, allowance)
	if err != nil || len(blob.Data) != 12<<20 || blob.Close() != nil {
		t.Fatal(err)
	}
	if blob, err := Unpack(bomb, allowance); blob != nil || !errors.Is(err, ErrTooLarge) {
		t.Errorf("the second gives %v", err)
	}
}

func FuzzOpen(f *testing.F) {
	header := "\x8e\xad\xe8\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x08" + "\x00\x00\x04\x5d\x00\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00\x01" + "name\x00\x00\x00\x00"
	entry := "070701" + strings.Repeat("00000001", 11) + "0000000200000000a\x00x\x00\x00\x00"
	for _, seed := range []string{saved, layout, zipOf("a", "1"), entry, "\xed\xab\xee\xdb" + strings.Repeat("\x00", 92) + header + header + entry} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		if Is([]byte(data)) {
			_, _ = list(data)
		}
	})
}
