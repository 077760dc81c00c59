package report_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/dump"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// TestEveryFile does what each file command does, to each ELF file, archive and
// assembly under the directories of $SONDE_SWEEP. A file may be refused, with a
// reason. One over $SONDE_SWEEP_MB is only listed and compared with itself.
func TestEveryFile(t *testing.T) {
	dirs := filepath.SplitList(os.Getenv("SONDE_SWEEP"))
	if len(dirs) == 0 {
		testbed.Inapplicable(t, "a long run; set SONDE_SWEEP to directories, such as /usr")
	}
	largest, _ := strconv.ParseInt(os.Getenv("SONDE_SWEEP_MB"), 10, 32)
	scratch, counts, seen := t.TempDir(), map[string]int{}, map[uint64]bool{}
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || !isNewCode(path, seen) {
				return nil
			}
			defer time.AfterFunc(10*time.Minute, func() { panic(path + " hangs") }).Stop()
			info, err := entry.Info()
			outcome := "listed and compared"
			if err = cmp.Or(err, list(path, sonde.ListSource, 0)); err != nil {
				outcome = "refused"
				t.Logf("refused: %v", err)
			} else if err = equal(path, path, code.Behaviour); err != nil && strings.HasPrefix(err.Error(), "nothing was compared") {
				outcome = "empty"
			} else if err == nil && (largest == 0 || info.Size() <= largest<<20) {
				outcome, err = "put through every command", otherCommands(path, scratch)
			}
			if counts[outcome]++; err != nil && outcome != "refused" && outcome != "empty" {
				t.Errorf("%s: %v", path, err)
			}
			return nil
		})
	}
	t.Log(counts)
}

// isNewCode reports whether a file looks like code, and is no copy of an earlier one.
func isNewCode(path string, seen map[uint64]bool) bool {
	f, err := mapfile.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	if magic := string(f.Data[:min(len(f.Data), 4)]); magic != "\x7fELF" && magic != "!<ar" && !strings.HasPrefix(magic, "MZ") {
		return false
	}
	before := len(seen)
	seen[xxh3.Hash(f.Data)] = true
	return len(seen) > before
}

func list(path string, open func(string, sonde.Options) (*code.Source, error), disassemble code.Facets) error {
	source, err := open(path, sonde.Options{})
	if err != nil {
		return err
	}
	defer source.Close()
	return (&report.CodeReport{Out: io.Discard, Warn: func(...string) {}, Disassemble: disassemble}).Write(source)
}

func equal(a, b string, facets code.Facets) error {
	c, err := sonde.Diff(a, b, sonde.Options{}, diff.Options{Facets: facets})
	if err != nil {
		return err
	}
	defer c.Close()
	// Debug information that cannot be had is unknown, and rightly says so.
	c.Functions = slices.DeleteFunc(c.Functions, func(f diff.Change) bool { return strings.HasPrefix(f.Reason, "its debug information") })
	if !c.Differs() {
		return nil
	}
	var summary bytes.Buffer
	return cmp.Or(report.DiffText(&summary, c.Result, false, false), fmt.Errorf("it differs from %s:\n%.500s", b, &summary))
}

func otherCommands(path, scratch string) error {
	saved := filepath.Join(scratch, "snapshot")
	_, err := sonde.SaveSnapshot(path, saved, sonde.Options{})
	err = cmp.Or(err, equal(path, saved, code.AllFacets), list(path, sonde.OpenSource, code.AllFacets))
	data, _ := os.ReadFile(path)
	switch {
	case err != nil:
	case zebin.Identify(data) == zebin.Zebin:
		err = roundTrip(data, filepath.Join(scratch, "dump"))
	case bytes.HasPrefix(data, []byte("MZ")): // these may find fault with the file, but must answer
		_, _ = dotnet.Check([]string{path}, dotnet.Environment{})
		_, _ = dotnet.Dependencies([]string{path}, dotnet.Environment{})
		_, _ = dotnet.Line(path, "", 0x06000001, 0)
	default:
		_, _ = sonde.JVMTypes(path, sonde.Options{})
	}
	return err
}

func roundTrip(data []byte, dir string) error {
	defer os.RemoveAll(dir)
	if _, err := dump.Unpack(context.Background(), data, dir, dump.Options{}); err != nil {
		return err
	}
	packed, _, err := dump.Pack(context.Background(), dir, dump.Options{})
	if err == nil && !bytes.Equal(packed, data) {
		return errors.New("it packs to other bytes")
	}
	return err
}
