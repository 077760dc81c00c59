package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// A ProcessRow is one line of sonde ps.
type ProcessRow struct {
	PID     int      `json:"pid"`
	Runtime string   `json:"runtime"`
	Version string   `json:"version,omitempty"`
	Threads int      `json:"threads"`
	Command []string `json:"command"`
}

// ProcessesJSON writes the list of processes.
func ProcessesJSON(w io.Writer, rows []ProcessRow) error {
	return JSON(w, struct {
		Schema    int          `json:"schema"`
		Processes []ProcessRow `json:"processes"`
	}{Schema, rows})
}

// ProcessesText writes the list as a table. Others counts the processes that may not be inspected.
func ProcessesText(w io.Writer, rows []ProcessRow, others int, style Style) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PID\tRUNTIME\tTHREADS\tCOMMAND")
	for _, row := range rows {
		fmt.Fprintf(table, "%d\t%s\t%d\t%s\n", row.PID, Safe(strings.TrimSpace(row.Runtime+" "+row.Version)), row.Threads, commandLine(row.Command, 120))
	}
	if others > 0 {
		fmt.Fprintln(table, style.dim(fmt.Sprintf("%d more cannot be inspected; 'sonde stack PID' says why", others)))
	}
	return table.Flush()
}

// commandLine joins a command's words, and cuts it at a number of characters unless that is 0.
func commandLine(command []string, most int) string {
	line := []rune(Safe(strings.Join(command, " ")))
	if most > 0 && len(line) > most {
		line = append(line[:most-1], '…')
	}
	return string(line)
}
