package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"io"
	"strings"
)

var (
	//go:embed page.html
	pageFrame string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// A page is an HTML file that needs no other, and may run no script but its own.
// Its holes are filled by plain replacement, since html/template's reflection
// keeps 2.6 MB more code in the binary, and slows every command's start by 0.7 ms.
type page struct{ title, body, style, script string }

// write fills each {{hole}} of the title and the body with HTML, given in pairs.
func (p page) write(w io.Writer, holes ...string) error { return p.writeWith(w, nil, holes...) }

// writeWith also fills {{listings}}, with HTML that is too large to copy.
func (p page) writeWith(w io.Writer, listings [][]byte, holes ...string) error {
	// A browser hashes a script after turning its line ends into LF.
	script := strings.ReplaceAll(pageScript+p.script, "\r", "")
	scriptHash := sha256.Sum256([]byte(script))
	frame := strings.NewReplacer("{{title}}", p.title, "{{body}}", p.body).Replace(pageFrame)
	filler := strings.NewReplacer(append(holes,
		"{{style}}", pageStyle+p.style,
		"{{script}}", script,
		"{{script hash}}", base64.StdEncoding.EncodeToString(scriptHash[:]),
	)...)
	before, after, _ := strings.Cut(frame, "{{listings}}")
	if _, err := filler.WriteString(w, before); err != nil {
		return err
	}
	for _, part := range listings {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	_, err := filler.WriteString(w, after)
	return err
}
