package dump

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/format/ar"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/fat"
)

// fatFile lies beside the folders of a fat binary's zebins. docs/zebin.md describes it.
const (
	fatFile    = "sonde-fat.json"
	fatVersion = 1
)

// A fatIndex is a fat binary without its zebins.
type fatIndex struct {
	Version int         `json:"version"`
	Members []fatMember `json:"members"`
	Rest    []byte      `json:"rest"`
}

// A fatMember says where a zebin was cut out. The offsets are into Rest.
type fatMember struct {
	Folder string `json:"folder"`
	Header int    `json:"header"`
	Offset int    `json:"offset"`
	Size   int    `json:"size"`
}

func unpackFat(ctx context.Context, data []byte, dir string, options Options) ([]string, error) {
	members, err := fat.Members(data)
	if err != nil {
		return nil, err
	}
	index, next := fatIndex{Version: fatVersion}, 0
	var zebins []fat.Member
	var warnings []string
	for _, m := range members {
		if format := zebin.Identify(m.Data); format == zebin.PatchTokens {
			warnings = append(warnings, m.Name+" is in the older PatchTokens format, and is kept as it is")
		} else if format == zebin.Zebin {
			start := m.End - len(m.Data)
			index.Rest, next = append(index.Rest, data[next:start]...), m.End
			index.Members = append(index.Members, fatMember{m.File, len(index.Rest) - (start - m.Header), len(index.Rest), len(m.Data)})
			zebins = append(zebins, m)
		}
	}
	if len(zebins) == 0 {
		return nil, errors.New("an archive with no zebin in it")
	}
	index.Rest = append(index.Rest, data[next:]...)
	found, faults := make([][]string, len(zebins)), make([]error, len(zebins))
	err = parallel.For(len(zebins), func(i int) (err error) {
		if found[i], err = Unpack(ctx, zebins[i].Data, filepath.Join(dir, zebins[i].File), options); err != nil {
			faults[i] = fmt.Errorf("%s: %w", zebins[i].Name, err)
		}
		return nil
	})
	if err = errors.Join(err, errors.Join(faults...)); err != nil {
		return nil, err
	}
	return append(warnings, index.attribute(found)...), atomicfile.Write(filepath.Join(dir, fatFile), atomicfile.Public, func(w io.Writer) error {
		return json.NewEncoder(w).Encode(index)
	})
}

// attribute says which member each warning is of, unless it is of all.
func (x *fatIndex) attribute(byMember [][]string) (warnings []string) {
	for i, own := range byMember {
		for _, warning := range own {
			if slices.ContainsFunc(byMember, func(other []string) bool { return !slices.Contains(other, warning) }) {
				warnings = append(warnings, x.Members[i].Folder+": "+warning)
			} else if i == 0 {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}

func isFat(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, fatFile))
	return err == nil
}

func readFatIndex(dir string) (*fatIndex, error) {
	if _, err := os.Lstat(filepath.Join(dir, sectionsFile)); err == nil {
		return nil, advice.Errorf("the directory holds a plain zebin too; delete this file to pack that, or %s to pack the fat binary", sectionsFile)
	}
	data, err := readFile(filepath.Join(dir, fatFile))
	if err != nil {
		return nil, reason(err)
	}
	return parseFatIndex(decode(data))
}

func parseFatIndex(data []byte) (*fatIndex, error) {
	x := new(fatIndex)
	err := json.Unmarshal(data, x)
	switch {
	case x.Version > fatVersion:
		return nil, advice.Errorf("it is version %d, from a newer sonde; this one reads up to version %d", x.Version, fatVersion)
	case err == nil && (x.Version < 1 || !ar.Is(x.Rest)):
		err = errors.New("it holds no archive")
	}
	end, seen := 0, map[string]bool{}
	for _, m := range x.Members {
		fits := end <= m.Header && m.Header <= len(x.Rest) && m.Header+arHeaderSize <= m.Offset && m.Offset <= len(x.Rest)
		if !fits || m.Size < 0 || m.Size > maxSize || !isFileName(m.Folder) || seen[m.Folder] {
			err = fmt.Errorf("the member %q does not fit", m.Folder)
		}
		end, seen[m.Folder] = m.Offset, true
	}
	if err != nil {
		return nil, advice.Errorf("it is damaged (%w); unpack again", err)
	}
	return x, nil
}

func packFat(ctx context.Context, dir string, options Options) ([]byte, []string, error) {
	x, err := readFatIndex(dir)
	if err != nil {
		return nil, nil, Problems{{File: filepath.Join(dir, fatFile), Message: err.Error()}}
	}
	zebins, found, faults := make([][]byte, len(x.Members)), make([][]string, len(x.Members)), make([]Problems, len(x.Members))
	err = parallel.For(len(zebins), func(i int) (err error) {
		folder := filepath.Join(dir, x.Members[i].Folder)
		zebins[i], found[i], err = packZebin(ctx, folder, options)
		if problems, ok := errors.AsType[Problems](err); ok {
			faults[i], err = problems, nil
		}
		return err
	})
	if problems := slices.Concat(faults...); err == nil && len(problems) > 0 {
		err = problems
	}
	if err != nil {
		return nil, nil, err
	}
	data, moved := x.join(zebins)
	warnings := x.attribute(found)
	if first := data[len("!<arch>\n"):]; moved && (bytes.HasPrefix(first, []byte("/ ")) || bytes.HasPrefix(first, []byte("/SYM64/"))) {
		warnings = append(warnings, "the archive's table of symbols has the old offsets; run ranlib on it")
	}
	return data, warnings, nil
}

// The last fields of an ar header are ten digits of size and two bytes that end it.
const arHeaderSize, arSizeOffset, arSizeWidth = 60, 48, 10

// join puts the zebins back, and reports whether one has another size.
func (x *fatIndex) join(zebins [][]byte) (data []byte, moved bool) {
	next := 0
	for i, m := range x.Members {
		// The driver reads members in place, so ocloc aligns them to 8 bytes. Zeros
		// after a zebin that was edited keep those that follow it aligned.
		padding := (m.Size - len(zebins[i])) & 7
		header := len(data) + m.Header - next
		data, next = append(data, x.Rest[next:m.Offset]...), m.Offset
		if size := len(zebins[i]) + padding; size != m.Size {
			longName := m.Offset - m.Header - arHeaderSize // BSD's ar counts it as data
			copy(data[header+arSizeOffset:][:arSizeWidth], fmt.Sprintf("%-*s", arSizeWidth, strconv.Itoa(longName+size)))
			moved = true
		}
		data = append(append(data, zebins[i]...), make([]byte, padding)...)
	}
	return append(data, x.Rest[next:]...), moved
}
