package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// usage is the error for arguments that make no sense.
func usage(cmd *cobra.Command, problem string) error {
	return fmt.Errorf("%s; see '%s --help'", problem, cmd.CommandPath())
}

// explainUsage makes wrong arguments trouble in every command, with a pointer to its help.
func explainUsage(cmd *cobra.Command) {
	isGroup := !cmd.Runnable()
	if isGroup {
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			switch err := check(cmd, args); {
			case err == nil:
				return nil
			case isGroup:
				return usage(cmd, err.Error())
			}
			return usage(cmd, "usage: "+strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		}
	}
	for _, sub := range cmd.Commands() {
		explainUsage(sub)
	}
}

// advise makes sure that trouble says what to do next. An error that knows says
// so itself, after a semicolon. The library's others get the advice for their kind.
func advise(cmd *cobra.Command, err error) error {
	text := err.Error()
	if bare, ok := errors.AsType[*fs.PathError](err); ok && bare.Error() == text {
		text = fmt.Sprintf("cannot open %s: %v", bare.Path, bare.Err)
	}
	has := func(word string) bool { return strings.Contains(text, word) }
	var advice string
	switch {
	case has("; "), has("'sonde "):
		return err
	case errors.Is(err, fs.ErrNotExist):
		advice = "check the path"
	case errors.Is(err, fs.ErrPermission):
		advice = "check its permissions, or run sonde as a user who has them"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EFBIG), errors.Is(err, syscall.EDQUOT):
		advice = "make room, or write elsewhere"
	case has("truncated"), has("corrupt"), has("damaged"):
		advice = "copy or build the file again"
	default:
		return usage(cmd, text)
	}
	return errors.New(text + "; " + advice)
}
