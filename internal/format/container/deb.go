package container

import (
	"bytes"
	"errors"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/ar"
)

// IsDeb reports whether data is a Debian package, which is an ar archive too.
func IsDeb(data []byte) bool { return bytes.HasPrefix(data, []byte("!<arch>\ndebian-binary")) }

// addDeb lays a package out as dpkg-deb --raw-extract does (deb(5)).
func (p *Package) addDeb(data []byte) error {
	members, err := ar.Members("the package", data)
	if err != nil {
		return err
	}
	for _, m := range members {
		folder, isPart := "DEBIAN/", strings.HasPrefix(m.Name, "control.tar")
		if strings.HasPrefix(m.Name, "data.tar") {
			folder, isPart = "", true
		}
		if !isPart {
			p.addText(folder+m.Name, m.Data)
			continue
		}
		content, err := p.unpack(m.Data)
		if errors.Is(err, ErrTooLarge) {
			return err
		}
		if p.addTar(folder, content); err != nil {
			p.addRest(folder, err)
		}
	}
	return nil
}
