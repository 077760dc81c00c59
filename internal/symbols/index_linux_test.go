package symbols

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func indexesIn(dir string) []string {
	files, _ := filepath.Glob(filepath.Join(dir, "*"+indexSuffix))
	return files
}

func TestIndexChangesNoAnswer(t *testing.T) {
	libc, dir := systemLibc(t), filepath.Join(t.TempDir(), "cache", "frames")
	plain := openTable(t, libc, nil)
	asked := addresses(plain, 100)
	want := locateAll(plain, asked)
	look := func(file string, search *Search, count int) (stored int) {
		t.Helper()
		table := openTable(t, file, search)
		defer table.Close()
		if got := locateAll(table, asked[:count]); !reflect.DeepEqual(got, want[:count]) {
			t.Fatalf("got %v, want %v", got, want[:count])
		}
		return len(table.index().stored)
	}
	search := &Search{CacheDir: dir}
	if first, second, third := look(libc, search, 50), look(libc, search, len(asked)), look(libc, search, 1); first != 0 || second == 0 || third <= second {
		t.Errorf("three looks found %d, %d and %d addresses stored", first, second, third)
	}

	path := indexesIn(dir)[0]
	data := testbed.Read(t, path)
	data[len(data)/2]++
	testbed.Write(t, dir, filepath.Base(path), string(data))
	if stored := look(libc, search, len(asked)); stored != 0 {
		t.Errorf("%d addresses came from a damaged index", stored)
	}

	copied := t.TempDir()
	testbed.Write(t, copied, fmt.Sprintf(".build-id/%x/%x.debug", plain.buildID[:1], plain.buildID[1:]), string(plain.Debug().Data))
	if stored := look(libc, &Search{CacheDir: dir, Dirs: []string{copied}}, 1); stored != 0 {
		t.Errorf("%d addresses came from another file with the same build ID", stored)
	}

	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	if stored := look(libc, search, 1); stored != 0 {
		t.Errorf("%d addresses came from a directory that anyone can write in", stored)
	}
}

func TestIndexesAreBounded(t *testing.T) {
	dir := t.TempDir()
	other := testbed.Write(t, dir, "notes.txt", "")
	for i := range mostIndexes + 5 {
		x := &index{path: filepath.Join(dir, fmt.Sprint(i, indexSuffix)), used: map[uint64][]byte{}}
		for address := 0; address == 0 || i == mostIndexes && address < 2000; address++ {
			x.add(uint64(address), []dwarf.Frame{{File: string(make([]byte, 1000))}})
		}
		if x.save(); len(testbed.Read(t, x.path)) > mostIndexBytes+32 {
			t.Errorf("%s is too large", x.path)
		}
	}
	if _, err := os.Stat(other); err != nil || len(indexesIn(dir)) != mostIndexes {
		t.Errorf("%d indexes are left; the other file: %v", len(indexesIn(dir)), err)
	}
}

func FuzzIndex(f *testing.F) {
	x := &index{used: map[uint64][]byte{}}
	x.add(1, []dwarf.Frame{{File: "a.c", Line: 3}})
	f.Add(x.encode(), x.used[1])
	f.Fuzz(func(t *testing.T, file, entry []byte) {
		parseIndex(file)
		x := &index{stored: map[uint64][]byte{1: entry}, used: map[uint64][]byte{}}
		if frames, found := x.find(1); found && len(entry) < mostIndexBytes/2 {
			x.add(1, frames)
			x.stored = parseIndex(x.encode())
			if again, _ := x.find(1); !reflect.DeepEqual(again, frames) {
				t.Errorf("%v came back as %v", frames, again)
			}
		}
	})
}
