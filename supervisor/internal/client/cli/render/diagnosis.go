package render

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A diagnosisPage lays a diagnosis out on one screen.
type diagnosisPage struct {
	strings.Builder
	width  int
	colour bool
	now    time.Time
}

func (p *diagnosisPage) write(d *proto.Diagnosis, all bool) {
	if len(d.Findings) == 0 {
		p.line(green.of("No incident is on record. "), plain.of(d.Summary+"."))
		return
	}
	p.finding(&d.Findings[0], d.Summary, d.Samples)
	if first := d.Findings[0]; d.Cause != "" && (d.Fault != first.Fault || d.Cause != first.Cause) {
		p.line()
		p.paragraph(yellow, "", fmt.Sprintf("Over the sandbox's whole life the fault is %s, for the cause %s.", d.Fault, d.Cause))
	}
	earlier := d.Findings[1:]
	if all {
		for _, finding := range earlier {
			p.line()
			p.finding(&finding, "", nil)
		}
		return
	}
	const listed = 3
	if len(earlier) > 0 {
		title := "Earlier"
		if earlier[0].At.After(d.Findings[0].At) {
			title = "Other incidents"
		}
		p.heading(title, fmt.Sprintf("%d in all; see them with --all, or one with --at", len(earlier)))
	}
	for _, finding := range earlier[:min(len(earlier), listed)] {
		text := fmt.Sprintf("  %s  %-17s  ", localTime(finding.At), finding.Cause)
		detail := finding.Summary
		if len(finding.Suspects) > 0 {
			detail = "suspect: " + finding.Suspects[0].Command
		}
		p.line(plain.of(text), p.fit(faint, detail, len(text)))
	}
}

func (p *diagnosisPage) finding(f *proto.Finding, present string, samples []proto.Sample) {
	cause := string(f.Cause) + ": "
	for i, line := range wrap(f.Summary, p.width-len(cause)) {
		if i > 0 {
			cause = strings.Repeat(" ", len(cause))
		}
		p.line(red.of(cause), styled{bold, line})
	}
	when := fmt.Sprintf("At %s, %s.", localTime(f.At), ago(p.now.Sub(f.At)))
	if f.Fault != "" {
		when += " Fault: " + string(f.Fault) + "."
	}
	if present != "" {
		when += " Now " + present + "."
	}
	p.paragraph(faint, "", when)

	p.heading("Evidence", "")
	for _, fact := range f.Evidence {
		p.paragraph(plain, "  - ", fact)
	}
	if len(f.Suspects) > 0 {
		p.heading("Suspects", "inference, not fact")
	}
	for i, suspect := range f.Suspects {
		number, id := fmt.Sprintf("  %d. ", i+1), "  "+suspect.ID
		p.line(plain.of(number), p.fit(yellow, suspect.Command, len(number)+len(id)), faint.of(id))
		p.paragraph(plain, "     ", suspect.Why)
	}
	p.charts(samples, f.At)

	p.heading("Next", "")
	p.line(green.of("  " + f.Next)) // never wrapped, so that it can be copied
	p.paragraph(faint, "  ", f.Advice)
}

func (p *diagnosisPage) charts(samples []proto.Sample, at time.Time) {
	const columns, indent = 32, "          "
	if len(samples) < 2 {
		return
	}
	chart := newChart(samples, at, min(columns, p.width-40))
	p.line()
	for _, row := range []struct {
		name   string
		figure func(proto.Sample) (used, limit int64)
		write  func(int64) string
	}{
		{"memory", func(s proto.Sample) (int64, int64) { return s.Memory, s.MemoryLimit }, human.Size},
		{"pids", func(s proto.Sample) (int64, int64) { return s.PIDs, s.PIDLimit }, count},
		{"disk", func(s proto.Sample) (int64, int64) { return s.Disk, s.DiskLimit }, human.Size},
	} {
		if bars, peak, limit := chart.sparkline(row.figure); peak > 0 {
			p.line(plain.of(fmt.Sprintf("  %-8s%s  peak ", row.name, bars)), useText(peak, limit, row.write))
		}
	}
	p.line(faint.of(indent + chart.axis()))
}

func (p *diagnosisPage) heading(title, note string) {
	p.line()
	if note != "" {
		note = " (" + note + ")"
	}
	p.line(bold.of(title), faint.of(note))
}

func (p *diagnosisPage) line(parts ...styled) {
	for _, part := range parts {
		p.WriteString(part.render(p.colour && part.text != ""))
	}
	p.WriteByte('\n')
}

// paragraph wraps text under a hanging indent.
func (p *diagnosisPage) paragraph(s style, lead, text string) {
	for _, line := range wrap(text, p.width-len(lead)) {
		p.line(plain.of(lead), styled{s, line})
		lead = strings.Repeat(" ", len(lead))
	}
}

// fit cuts text to what is left of a line.
func (p *diagnosisPage) fit(s style, text string, taken int) styled {
	return styled{s, human.Cut(human.Escape(text), max(p.width-taken-1, 20))}
}

// wrap escapes text and breaks it between words.
func wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(human.Escape(text)) {
		last := len(lines) - 1
		if last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func (o *Output) ShowDiagnosis(diagnosis *proto.Diagnosis, all bool) error {
	for _, warning := range diagnosis.Warnings {
		o.Notef("%s", warning)
	}
	page := &diagnosisPage{width: pageWidth(o.Stdout), colour: takesColour(o.Stdout), now: time.Now()}
	page.write(diagnosis, all)
	_, err := io.WriteString(o.Stdout, page.String())
	return err
}
