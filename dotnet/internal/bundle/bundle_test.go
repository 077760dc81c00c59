package bundle

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
)

// sample has the format of .NET Core 3, which the SDK no longer writes.
func sample(path string) []byte {
	le := binary.LittleEndian
	data := append(le.AppendUint64([]byte("\xcf\xfa\xed\xfe"), 49), signature+"hello"...)
	data = append(data, "\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x02id"...)
	return append(append(le.AppendUint64(le.AppendUint64(data, 44), 5), 0, byte(len(path))), path...)
}

func TestParse(t *testing.T) {
	data := sample(`de\App.txt`)
	files, err := Parse(data)
	if err != nil || len(files) != 1 {
		t.Fatalf("got %v, %v", files, err)
	}
	if content, err := files[0].Data(); files[0].Path != "de/App.txt" || string(content) != "hello" || err != nil {
		t.Errorf("got %s with %q, %v", files[0].Path, content, err)
	}
	if _, err := Parse(Host(data, files)); !errors.Is(err, ErrNotBundle) {
		t.Errorf("for the bare host: got %v", err)
	}
	if Is([]byte("\xcf\xfa\xed\xfeother strings" + signature)) {
		t.Error("a program that only holds the signature is taken for a bundle")
	}
	if _, err := Parse(sample("../outside")); err == nil || !strings.Contains(err.Error(), "bad path") {
		t.Errorf("for a path that leaves the bundle: got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample("App.dll"))
	f.Fuzz(func(_ *testing.T, data []byte) {
		if files, err := Parse(data); err == nil {
			Host(data, files)
			for i := range files {
				_, _ = files[i].Data()
			}
		}
	})
}
