package render

import (
	"bufio"
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (o *Output) ShowLogs(logs []proto.LogInfo) error {
	t := o.table("LOG", "SIZE", "MODIFIED")
	for _, log := range logs {
		t.row(log.Name, human.Size(log.Size), localTime(log.ModifiedAt))
	}
	return t.flush()
}

func (o *Output) ShowSavedLogs(saved []SavedLog) error {
	t := o.table()
	for _, log := range saved {
		t.row(log.Path)
	}
	return t.flush()
}

// A LogPrinter writes matches as they come, so that a search of any size takes little memory.
type LogPrinter struct {
	printer *Output
	LogLayout
	out     *bufio.Writer
	colour  bool
	printed int
}

// A LogLayout says how the lines of a log are shown.
type LogLayout struct {
	// Follow flushes each line, and Context marks the lines that matched.
	Follow, Context bool
	// Names adds each line's sandbox, and Raw prints the record as it is stored.
	Names, Raw bool
}

// StartLog starts the output of a search. The caller must call Finish.
func (o *Output) StartLog(layout LogLayout) *LogPrinter {
	return &LogPrinter{printer: o, LogLayout: layout, out: bufio.NewWriter(o.Stdout), colour: takesColour(o.Stdout)}
}

// array is true where the output is one JSON array. A followed list has one object to a line.
func (p *LogPrinter) array() bool { return p.printer.JSON() && !p.Follow && !p.Raw }

func (p *LogPrinter) Print(match *proto.LogMatch) error {
	var text string
	if p.Raw || p.printer.JSON() {
		line, err := marshal(match, "")
		if err != nil {
			return err
		}
		text = strings.TrimSpace(string(line))
	} else {
		text = p.forPeople(match)
	}
	switch {
	case !p.array():
		text += "\n"
	case p.printed == 0:
		text = "[\n  " + text
	default:
		text = ",\n  " + text
	}
	p.printed++
	if _, err := p.out.WriteString(text); err != nil || !p.Follow {
		return err
	}
	return p.out.Flush()
}

// Finish ends the output. An array that is not whole is left open, so that a parser rejects it.
func (p *LogPrinter) Finish(whole bool) error {
	switch {
	case p.array() && whole && p.printed == 0:
		fmt.Fprintln(p.out, "[]")
	case p.array() && whole:
		fmt.Fprintln(p.out, "\n]")
	case p.array() && p.printed > 0:
		fmt.Fprintln(p.out)
	case whole && p.printed == 0:
		p.printer.Notef("no line matches")
	}
	return p.out.Flush()
}

func (p *LogPrinter) forPeople(match *proto.LogMatch) string {
	level := map[proto.Level]style{proto.LevelWarn: yellow, proto.LevelError: red}[match.Level].of(fmt.Sprintf("%-5s", match.Level))
	if match.Gap != nil {
		level = yellow.of("GAP  ")
	}
	cells := []styled{faint.of(match.Time.Local().Format(time.DateTime + ".000"))}
	if p.Names {
		cells = append(cells, bold.of(match.Sandbox))
	}
	cells = append(cells, faint.of(fmt.Sprintf("%-10s", strings.TrimSuffix(string(match.Log), ".log"))), level)
	text := plain.of(logText(&match.LogRecord))
	if p.Context {
		marker := bold.of(">")
		if match.Context {
			marker, text.style = plain.of(" "), faint
		}
		cells = append(cells, marker)
	}
	cells = append(cells, text)
	if id := cmp.Or(match.CommandID, match.RequestID); id != "" {
		cells = append(cells, faint.of("["+id+"]"))
	}
	words := make([]string, len(cells))
	for i, cell := range cells {
		words[i] = cell.render(p.colour)
	}
	return strings.Join(words, " ")
}

// logText is a record in a line. The rest is there for --raw.
func logText(record *proto.LogRecord) string {
	const outputShown = 200
	text := record.Message
	switch {
	case record.Method != "":
		return fmt.Sprintf("%s %s %d %s", record.Method, record.Path, record.Status, human.Duration(record.Duration.Duration()))
	case record.Stream != "":
		return string(record.Stream) + ": " + strings.TrimSuffix(text, "\n")
	case record.Result != nil && record.Result.Message == text:
		text = "command ended: " + record.Command
	case record.Who != "":
		text += " (by " + record.Who + ")"
	case record.Command != "":
		text += ": " + record.Command
	}
	result := record.Result
	if result == nil {
		return text
	}
	text += " => " + string(result.Outcome)
	if result.ExitCode != nil {
		text += fmt.Sprintf(" %d", *result.ExitCode)
	}
	text += " in " + human.Duration(result.Duration.Duration())
	for _, part := range [][2]string{{"", result.Message}, {"stdout: ", result.Stdout}, {"stderr: ", result.Stderr}} {
		if part[1] != "" {
			text += "; " + part[0] + human.Cut(strings.TrimSuffix(part[1], "\n"), outputShown)
		}
	}
	return text
}
