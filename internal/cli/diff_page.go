package cli

import (
	"errors"

	"github.com/sonde-tools/sonde/diff"
)

func writeDiffPage(string, *diff.Result) error { return errors.New("this build has no HTML page") }
