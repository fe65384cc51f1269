package session

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// This file is all that is ever said to a shell. The shell is interactive, so that
// it outlives errors and Ctrl-C as a person's does. Its own stdin, stdout and stderr
// are a socket to the agent, so prompts and the like never reach the terminal.
//
// For each command the agent puts the text in a file in memory, and sends one line.
// That line sources the file with the terminal as its output, and then reports on
// the socket. Sourcing, unlike eval, prints no job numbers; and with job control
// off, no job notices. Every word has a backslash, against aliases, and a prefix,
// against functions. Nothing of ours is left in a variable while a command runs.

// A grammar is what differs between bash and other shells.
type grammar struct {
	// flags start the shell, and checkFlags have it parse without running.
	flags, checkFlags []string
	// firstSlot is the first of the four descriptors that are ours between commands.
	firstSlot int
	// own runs a builtin, and pass succeeds without one.
	own, pass string
	// abort is an error that abandons the command, from any depth, and spares the shell.
	// Unlike SIGINT, it does so whatever the command has trapped or ignored.
	abort string
	// reclaim removes a function that hides the builtin in own.
	reclaim string
	// suspend prints the commands that would bring back the hooks that it then removes.
	suspend string
	// canPark guards the noting of where a command has left its stdout and stderr.
	canPark string
	// idle ends each line, and waits for the lone # that comes before the next. It cannot
	// see what the shell's parser has read ahead, so only one line may be on its way at a time.
	idle string
	// socketAtExit lists where an EXIT trap may find the socket. Bash runs that trap with
	// a command's redirections still in place, so it is given a copy of the socket, by
	// keepSocket, and hideSocket has it moved to some descriptor just above.
	socketAtExit, keepSocket, hideSocket string
	// endPrologue puts the command's text on line 1.
	endPrologue string
}

var bash = grammar{
	flags:      []string{"--norc", "--noediting", "+H", "+o", "history", "+O", "promptvars", "-i"},
	checkFlags: []string{"-O", "extglob", "-n"},
	firstSlot:  41,
	own:        `\builtin`,
	pass:       `((1))`,
	// Bash crashes if it is made to abandon its prompt, where Ctrl-C may have left it with the trap still set.
	abort: `[[ ! ${BASH_SOURCE-} ]] || \builtin shift 1 2`,
	// Only in POSIX mode does no function come before unset.
	reclaim: `_bulkhead=; \builtin unset _bulkhead; [[ ${_bulkhead+x} ]] && { POSIXLY_CORRECT=1; \unset -f builtin; \unset POSIXLY_CORRECT _bulkhead; }`,
	suspend: `\builtin set +xv +o emacs +o vi; \builtin trap -p DEBUG >&0; \builtin trap - DEBUG URG; ` +
		`[[ ${PROMPT_COMMAND+x}${TMOUT+x} ]] && { \builtin declare -p PROMPT_COMMAND TMOUT >&0; \builtin unset PROMPT_COMMAND TMOUT; }`,
	socketAtExit: "45 46 47 48 49 50 51 52",
	keepSocket:   "45>&1",
	hideSocket:   "45>&-",
	endPrologue:  ` <&"$((LINENO=0))"` + "\n",
}

var posix = grammar{
	flags:      []string{"-i"},
	checkFlags: []string{"-n"},
	firstSlot:  6, // it need know no descriptor above 9
	own:        `\command`,
	pass:       `\:`,
	abort:      `\: "${__bulkhead?}"`,
	reclaim:    `\unset -f command`,
	suspend:    `\set +xv -o ignoreeof; \trap - URG`,
	// Dash would lose the old one in trying to copy a closed descriptor.
	canPark: `\command true 7>&2 2>&- 6>&1 && `,
	// At its prompt, busybox takes the signal that a job has ended for the end of its input.
	idle:         `; \command read -r __bulkhead || \:; \unset __bulkhead`,
	socketAtExit: "0",
	endPrologue:  "; ",
}

// A dialect writes for one shell.
type dialect struct {
	*grammar
	// words fills in the @NAMES of a template.
	words *strings.Replacer
	// run has the line that runs a command, for each source.
	run map[source]line
	// report asks about a command, in case the shell has dropped the rest of that
	// command's line, as it does on Ctrl-C. It is harmless if not.
	report                     line
	prologueStart, prologueEnd string
}

func isBash(path string) bool { return filepath.Base(path) == "bash" }

// newDialect is for the shell at path. Tag starts each label in its reports.
func newDialect(path, tag string) *dialect {
	g := &posix
	if isBash(path) {
		g = &bash
	}
	slot := func(i int) string { return strconv.Itoa(g.firstSlot + i) }
	format := `'\000` + tag + ` %s\000'`
	d := &dialect{grammar: g, run: map[source]line{}, words: strings.NewReplacer(
		"@OUT", slot(0), "@ERR", slot(1), "@TEXT", slot(2), "@INPUT", slot(3),
		"@OWN", g.own, "@PASS", g.pass, "@ABORT", g.abort, "@RECLAIM", g.reclaim, "@SUSPEND", g.suspend,
		"@CANPARK", g.canPark, "@PLACES", g.socketAtExit, "@KEEP", g.keepSocket, "@HIDE", g.hideSocket,
		"@SAY", g.own+" printf "+format, "@LABEL", g.own+" printf >&0 "+format, "@QUIET", ">&- 2>&-",
	)}
	for _, stdin := range []source{fromNothing, fromTerminal, fromRequest} {
		d.run[stdin] = d.line(strings.Replace(runTemplate, "@STDIN", string(stdin), 1))
	}
	d.report = d.line(reportTemplate)
	d.prologueStart = d.words.Replace(`{ \command exec @INPUT<&-; @OWN trap '{ @OWN trap - URG; @ABORT; } @QUIET' URG; `)
	d.prologueEnd = d.words.Replace(`@PASS; } @QUIET`) + g.endPrologue
	return d
}

// opening is typed on the terminal, and moves the shell over to the socket.
func (d *dialect) opening() string {
	return d.words.Replace(`\exec @OUT>&0 @ERR>&0 @TEXT<&3 @INPUT<&4 3<&- 4<&- <&1 @KEEP` + "\n")
}

// setup is the shell's first command. Its trap tells what an exit leaves for the next shell.
func (d *dialect) setup() string {
	lastWords := d.words.Replace(`{ for __bulkhead in @PLACES; do @OWN test -S "/dev/fd/$__bulkhead" && ` +
		`{ @OWN unset __bulkhead; @LABEL "` + labelDir + ` 0 ${PWD-}"; ` + exports + `; @OWN break; } <&"$__bulkhead"; done; } @QUIET || @PASS`)
	return d.words.Replace(`@OWN set +m; @OWN unset HISTFILE MAILCHECK; @OWN trap `) + quote(lastWords) + " EXIT"
}

const exports = `@OWN export -p >&0; @LABEL "` + labelExports + ` 0"`

// A source is where a command's stdin comes from.
type source string

const (
	fromNothing  source = "/dev/null"
	fromTerminal source = "/dev/tty"
	fromRequest  source = "/dev/fd/@INPUT"
)

// runTemplate sources the text from a copy of its descriptor, which the prologue closes. Where the
// command leaves its stdout and stderr is noted last, so that "exec >file" holds for the next one.
const runTemplate = `@SAY "` + labelStarted + ` @NUMBER"; { ` +
	`{ @OWN . ` + textPath + ` && { @PASS; } @QUIET; } <@STDIN @INPUT<&@TEXT @TEXT<&- @OUT>&- @ERR>&- @HIDE; ` + reportTemplate + `; ` +
	`@CANPARK\command exec @ERR>&2 2>&- @OUT>&1 >&-; @PASS; ` +
	`} >&@OUT 2>&@ERR || @SAY "` + labelBroken + ` @NUMBER"`

// textPath is the name by which a shell knows a command's text.
const textPath = "/dev/fd/@INPUT"

const reportTemplate = `{ __bulkhead="$? $-"; @RECLAIM; @LABEL "` + labelEnded + ` @NUMBER"; @SUSPEND; ` +
	`@LABEL "` + labelStatus + ` @NUMBER $__bulkhead ${PWD-}"; @OWN unset __bulkhead; ` + exports + `; } @QUIET || @PASS`

// A line is the parts between which a command's number goes.
type line []string

func (l line) about(number int) string { return strings.Join(l, strconv.Itoa(number)) }

func (d *dialect) line(template string) line {
	text := d.words.Replace(template)
	if d.idle != "" {
		text = "#\n" + text + d.idle
	}
	return strings.Split(text+"\n", "@NUMBER")
}

// prologue goes before a command's text, and brings back what the last report put away.
func (d *dialect) prologue(last *state) string {
	restore := last.hooks
	if strings.Contains(last.flags, "x") {
		restore += d.own + " set -x; "
	}
	if strings.Contains(last.flags, "v") {
		restore += d.own + " set -v; "
	}
	if last.status != 0 { // a subshell would cost a fork, which may be refused
		restore += fmt.Sprintf(`__bulkhead() { %[1]s unset -f __bulkhead; %[1]s return %[2]d; }; __bulkhead && `, d.own, last.status)
	}
	return d.prologueStart + restore + d.prologueEnd
}

func (d *dialect) changeDir(dir string) string { return d.own + " cd -- " + quote(dir) }

func (d *dialect) export(name, value string) string {
	return d.own + " export " + quote(name+"="+value)
}

// retakeTerminal has bash run one job under job control, after which it puts itself in the foreground.
const retakeTerminal = `\builtin set -m; ( ((1)) ); \builtin set +m`

// include sources a startup file.
func (d *dialect) include(path string) string {
	word := quote(path)
	if rest, found := strings.CutPrefix(path, "~/"); found {
		word = "~/" + quote(rest)
	} else if !filepath.IsAbs(path) {
		word = "./" + word // or it would be looked for in PATH
	}
	return d.own + " . " + word
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
