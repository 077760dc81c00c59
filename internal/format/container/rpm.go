package container

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cavaliergopher/cpio"

	"github.com/sonde-tools/sonde/internal/advice"
)

func isRPM(data []byte) bool { return bytes.HasPrefix(data, []byte("\xed\xab\xee\xdb")) }

func isCPIO(data []byte) bool {
	const headerSize = 110
	return len(data) > headerSize && (bytes.HasPrefix(data, []byte("070701")) || bytes.HasPrefix(data, []byte("070702"))) && bytes.Contains(data[:min(len(data), 8192)], []byte{0})
}

func (p *Package) addCPIO(data []byte) {
	r := bytes.NewReader(data)
	linked := map[int64][]string{} // the names of one file, of which the last has its bytes
	for entries := cpio.NewReader(r); len(p.Files) <= MostFiles; {
		before := r.Len()
		h, err := entries.Next()
		if errors.Is(err, io.EOF) && bytes.Contains(data[len(data)-before:len(data)-r.Len()], []byte("TRAILER!!!")) {
			break
		} else if err != nil {
			p.addRest("", err)
			return
		}
		f := File{Path: h.Name, Mode: fmt.Sprintf("%04o", h.Mode&0o7777), Owner: fmt.Sprintf("%d:%d", h.Uid, h.Guid), IsDir: h.Mode.IsDir(), Link: h.Linkname}
		if f.Link != "" {
			f.Mode = ""
		} else if !f.IsDir {
			f.store(data, r, h.Size)
		}
		if p.add(f); h.Links > 1 && h.Mode.IsRegular() {
			linked[h.Inode] = append(linked[h.Inode], h.Name)
			for i := 0; h.Size > 0 && i < len(linked[h.Inode]); i++ {
				f.Path = linked[h.Inode][i]
				p.add(f)
			}
			if h.Size > 0 {
				delete(linked, h.Inode)
			}
		}
	}
	// An initramfs may be several archives in a row.
	if rest := bytes.TrimLeft(data[len(data)-r.Len():], "\x00"); len(rest) > 0 {
		p.addText("(what follows)", rest)
	}
}

// An rpmHeader is an index of 16-byte entries, and the store that they point into.
type rpmHeader struct{ index, store []byte }

func cutRPMHeader(data []byte) (h rpmHeader, rest []byte, ok bool) {
	if len(data) < 16 || !bytes.HasPrefix(data, []byte("\x8e\xad\xe8")) {
		return h, nil, false
	}
	indexEnd := 16 + 16*uint64(binary.BigEndian.Uint32(data[8:]))
	end := indexEnd + uint64(binary.BigEndian.Uint32(data[12:]))
	if end > uint64(len(data)) {
		return h, nil, false
	}
	return rpmHeader{data[16:indexEnd], data[indexEnd:end]}, data[end:], true
}

func (h rpmHeader) find(tag uint32) (values []byte, count uint32) {
	for entry := h.index; len(entry) > 0; entry = entry[16:] {
		if offset := binary.BigEndian.Uint32(entry[8:]); binary.BigEndian.Uint32(entry) == tag && uint64(offset) < uint64(len(h.store)) {
			return h.store[offset:], binary.BigEndian.Uint32(entry[12:])
		}
	}
	return nil, 0
}

func (h rpmHeader) strings(tag uint32) (all []string) {
	values, count := h.find(tag)
	for value := range bytes.SplitSeq(values, []byte{0}) {
		if len(all) == int(min(count, MostFiles)) {
			break
		}
		all = append(all, string(value))
	}
	return all
}

// The tags of rpm's rpmtag.h.
const (
	tagUsers, tagGroups, tagCapabilities     = 1039, 1040, 5010
	tagDirIndexes, tagBaseNames, tagDirNames = 1116, 1117, 1118
)

// rpmTexts are the parts of a header that bear on what installing does.
var rpmTexts = [...]struct {
	tag  uint32
	name string
}{
	{1000, "name"}, {1001, "version"}, {1002, "release"}, {1047, "provides"}, {1049, "requires"}, {1054, "conflicts"}, {1090, "obsoletes"},
	{1023, "prein"}, {1024, "postin"}, {1025, "preun"}, {1026, "postun"}, {1065, "triggers"}, {1151, "pretrans"}, {1152, "posttrans"},
	{1085, "prein-program"}, {1086, "postin-program"}, {1087, "preun-program"}, {1088, "postun-program"}, {5066, "file-triggers"}, {5076, "transaction-file-triggers"},
}

func (p *Package) addRPM(data []byte) error {
	const leadSize = 96
	signature, rest, ok := cutRPMHeader(data[min(leadSize, len(data)):])
	header, payload, hasHeader := cutRPMHeader(rest[min(-len(signature.store)&7, len(rest)):])
	if !ok || !hasHeader {
		return advice.Damagedf("its headers are cut short or corrupt")
	}
	content, err := p.unpack(payload)
	switch {
	case errors.Is(err, ErrTooLarge):
		return err
	case bytes.HasPrefix(content, []byte("07070X")):
		return advice.Errorf("it has the payload of rpm 6, or of files over 4 GB; convert it with rpm2archive")
	}
	if p.addCPIO(content); err != nil {
		p.addRest("", err)
	}
	// The payload's owners are all 0; the header has the true ones.
	folders, users, groups, capabilities := header.strings(tagDirNames), header.strings(tagUsers), header.strings(tagGroups), header.strings(tagCapabilities)
	folderOf, _ := header.find(tagDirIndexes)
	for i, name := range header.strings(tagBaseNames) {
		if i >= min(len(folderOf)/4, len(users), len(groups)) || int(binary.BigEndian.Uint32(folderOf[4*i:])) >= len(folders) {
			return advice.Damagedf("its list of files is corrupt")
		}
		if f := p.find(folders[binary.BigEndian.Uint32(folderOf[4*i:])] + name); f != nil {
			if f.Owner = users[i] + ":" + groups[i]; i < len(capabilities) && capabilities[i] != "" {
				f.Mode += " " + capabilities[i]
			}
		}
	}
	for _, text := range rpmTexts {
		if lines := header.strings(text.tag); len(lines) > 0 {
			p.addText("RPM/"+text.name, []byte(strings.Join(lines, "\n")+"\n"))
		}
	}
	return nil
}
