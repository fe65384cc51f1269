package session

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// This file has all the text that the agent sends to a shell.
//
// The shell is interactive, so that it survives errors and Ctrl-C as a person's does. Its own
// stdin, stdout and stderr are a socket to the agent, so prompts never reach a command's output.
//
// For each command the agent puts the text in a file in memory, and sends one line.
// That line sources the file with the terminal or a pipe as its output, and then reports on
// the socket. Sourcing, unlike eval, prints no job numbers; and with job control
// off, no job notices. Each command word has a backslash, so that no alias replaces it,
// and a prefix, so that no function does. No variable of the agent's is set while a command runs.

// A grammar is what differs between bash and other shells.
type grammar struct {
	// flags start the shell, and checkFlags have it parse without running.
	flags, checkFlags []string
	// firstDescriptor is the first of the four descriptors that hold the agent's files between commands.
	firstDescriptor int
	// builtin is the prefix that runs a builtin, and succeed has the status 0 without using one.
	builtin, succeed string
	// abort is an error that abandons the command, from any depth, and spares the shell.
	// Unlike SIGINT, it does so whatever the command has trapped or ignored.
	abort string
	// unhideBuiltin removes a function that has the name of that prefix.
	unhideBuiltin string
	// removeHooks prints the commands that would restore the hooks, and then removes them.
	removeHooks string
	// canSaveOutput tests that a command has left its stdout and stderr open, so that they can be saved for the next.
	canSaveOutput string
	// idle ends each line, and waits for the lone # that comes before the next. It cannot
	// see what the shell's parser has read ahead, so only one line may be on its way at a time.
	idle string
	// socketAtExit lists where an EXIT trap may find the socket. Bash runs that trap with
	// a command's redirections still in place, so it is given a copy of the socket, by
	// keepSocket, and hideSocket has it moved to some descriptor just above.
	socketAtExit, keepSocket, hideSocket string
	// endPrologue puts the command's text on line 1.
	endPrologue string
	// closeTerminal closes the descriptor that the shell keeps for its terminal.
	closeTerminal string
}

var bash = grammar{
	flags:           []string{"--norc", "--noediting", "+H", "+o", "history", "+O", "promptvars", "-i"},
	checkFlags:      []string{"-O", "extglob", "-n"},
	firstDescriptor: 41,
	builtin:         `\builtin`,
	succeed:         `((1))`,
	// Bash crashes if it is made to abandon its prompt, where Ctrl-C may have left it with the trap still set.
	abort: `[[ ! ${BASH_SOURCE-} ]] || \builtin shift 1 2`,
	// POSIX mode is turned on for a moment, because only there can no function hide unset.
	unhideBuiltin: `_bulkhead=; \builtin unset _bulkhead; [[ ${_bulkhead+x} ]] && { POSIXLY_CORRECT=1; \unset -f builtin; \unset POSIXLY_CORRECT _bulkhead; }`,
	removeHooks: `\builtin set +xv +o emacs +o vi; \builtin trap -p DEBUG >&0; \builtin trap - DEBUG URG; ` +
		`[[ ${PROMPT_COMMAND+x}${TMOUT+x} ]] && { \builtin declare -p PROMPT_COMMAND TMOUT >&0; \builtin unset PROMPT_COMMAND TMOUT; }`,
	socketAtExit:  "45 46 47 48 49 50 51 52",
	keepSocket:    "45>&1",
	hideSocket:    "45>&-",
	endPrologue:   ` <&"$((LINENO=0))"` + "\n",
	closeTerminal: bashTerminal + "<&-",
}

// bashTerminal is the descriptor on which bash restores the terminal's modes after a signal has ended a
// program. That call waits for any job that is writing, and with a signal pending it spins in the kernel.
// Under a CPU limit the job then never gets to finish. So bash has this descriptor only for job control.
const bashTerminal = "255"

var posix = grammar{
	flags:           []string{"-i"},
	checkFlags:      []string{"-n"},
	firstDescriptor: 6, // POSIX promises no descriptor above 9
	builtin:         `\command`,
	succeed:         `\:`,
	abort:           `\: "${__bulkhead?}"`,
	unhideBuiltin:   `\unset -f command`,
	removeHooks:     `\set +xv -o ignoreeof; \trap - URG`,
	// Dash loses the saved descriptor if it is told to copy a closed one over it.
	canSaveOutput: `\command true 7>&2 2>&- 6>&1 && `,
	// At its prompt, busybox takes the signal that a job has ended for the end of its input.
	idle:         `; \command read -r __bulkhead || \:; \unset __bulkhead`,
	socketAtExit: "0",
	endPrologue:  "; ",
}

// A script builds the lines for one shell.
type script struct {
	*grammar
	// words fills in the @NAMES of a template.
	words *strings.Replacer
	// run has the line that runs a command, for each source of stdin.
	run map[stdinSource]line
	// report asks about a command, in case the shell has dropped the rest of that
	// command's line, as it does on Ctrl-C. It is harmless if not.
	report                     line
	prologueStart, prologueEnd string
}

func isBash(path string) bool { return filepath.Base(path) == "bash" }

// newScript is for the shell at path. Tag starts each label in its reports.
func newScript(path, tag string) *script {
	g := &posix
	if isBash(path) {
		g = &bash
	}
	descriptor := func(i int) string { return strconv.Itoa(g.firstDescriptor + i) }
	format := `'\000` + tag + ` %s\000'`
	s := &script{grammar: g, run: map[stdinSource]line{}, words: strings.NewReplacer(
		"@OUT", descriptor(0), "@ERR", descriptor(1), "@TEXT", descriptor(2), "@INPUT", descriptor(3),
		"@BUILTIN", g.builtin, "@SUCCEED", g.succeed, "@ABORT", g.abort, "@UNHIDE", g.unhideBuiltin, "@UNHOOK", g.removeHooks,
		"@CANSAVE", g.canSaveOutput, "@PLACES", g.socketAtExit, "@KEEP", g.keepSocket, "@HIDE", g.hideSocket,
		"@PRINTLABEL", g.builtin+" printf "+format, "@SENDLABEL", g.builtin+" printf >&0 "+format, "@QUIET", ">&- 2>&-",
	)}
	for _, stdin := range []stdinSource{fromNothing, fromTerminal, fromRequest} {
		s.run[stdin] = s.line(strings.Replace(runTemplate, "@STDIN", string(stdin), 1))
	}
	s.report = s.line(reportTemplate)
	s.prologueStart = s.words.Replace(`{ \command exec @INPUT<&-; @BUILTIN trap '{ @BUILTIN trap - URG; @ABORT; } @QUIET' URG; `)
	s.prologueEnd = s.words.Replace(`@SUCCEED; } @QUIET`) + g.endPrologue
	return s
}

// openingOnTerminal is typed on the terminal, and moves the shell over to the socket.
func (s *script) openingOnTerminal() string { return s.opening(`@OUT>&0 @ERR>&0 <&1`) }

// openingOnPipes is the first line on the socket of a shell whose descriptor 5 is the output pipe.
func (s *script) openingOnPipes() string { return s.opening(`@OUT>&5 @ERR>&5 5>&-`) }

func (s *script) opening(output string) string {
	return s.words.Replace(`\exec ` + output + ` @TEXT<&3 @INPUT<&4 3<&- 4<&- @KEEP ` + s.closeTerminal + "\n")
}

// setup is the shell's first command. Its EXIT trap reports the directory and the exports, for the next shell.
func (s *script) setup() string {
	saveState := s.words.Replace(`{ for __bulkhead in @PLACES; do @BUILTIN test -S "/dev/fd/$__bulkhead" && ` +
		`{ @BUILTIN unset __bulkhead; @SENDLABEL "` + labelDir + ` 0 ${PWD-}"; ` + exports + `; @BUILTIN break; } <&"$__bulkhead"; done; } @QUIET || @SUCCEED`)
	return s.words.Replace(`@BUILTIN set +m; @BUILTIN unset HISTFILE MAILCHECK; @BUILTIN trap `) + quote(saveState) + " EXIT"
}

const exports = `@BUILTIN export -p >&0; @SENDLABEL "` + labelExports + ` 0"`

// A stdinSource is where a command's stdin comes from.
type stdinSource string

const (
	fromNothing  stdinSource = "/dev/null"
	fromTerminal stdinSource = "/dev/tty"
	fromRequest  stdinSource = "/dev/fd/@INPUT"
)

// runTemplate sources the text from a copy of its descriptor, which the prologue closes. Where the
// command leaves its stdout and stderr is saved last, so that "exec >file" holds for the next one.
const runTemplate = `@PRINTLABEL "` + labelStarted + ` @NUMBER"; { ` +
	`{ @BUILTIN . ` + textPath + ` && { @SUCCEED; } @QUIET; } <@STDIN @INPUT<&@TEXT @TEXT<&- @OUT>&- @ERR>&- @HIDE; ` + reportTemplate + `; ` +
	`@CANSAVE\command exec @ERR>&2 2>&- @OUT>&1 >&-; @SUCCEED; ` +
	`} >&@OUT 2>&@ERR || @PRINTLABEL "` + labelBroken + ` @NUMBER"`

// textPath is the name by which a shell knows a command's text.
const textPath = "/dev/fd/@INPUT"

const reportTemplate = `{ __bulkhead="$? $-"; @UNHIDE; @SENDLABEL "` + labelEnded + ` @NUMBER"; @UNHOOK; ` +
	`@SENDLABEL "` + labelStatus + ` @NUMBER $__bulkhead ${PWD-}"; @BUILTIN unset __bulkhead; ` + exports + `; } @QUIET || @SUCCEED`

// A line is shell text, split at each place where a command's number goes.
type line []string

func (l line) numbered(number int) string { return strings.Join(l, strconv.Itoa(number)) }

func (s *script) line(template string) line {
	text := s.words.Replace(template)
	if s.idle != "" {
		text = "#\n" + text + s.idle
	}
	return strings.Split(text+"\n", "@NUMBER")
}

// prologue goes before a command's text, and restores what the last report removed.
func (s *script) prologue(last *state) string {
	restore := last.hooks
	if strings.Contains(last.flags, "x") {
		restore += s.builtin + " set -x; "
	}
	if strings.Contains(last.flags, "v") {
		restore += s.builtin + " set -v; "
	}
	if last.status != 0 { // a subshell would cost a fork, which may be refused
		restore += fmt.Sprintf(`__bulkhead() { %[1]s unset -f __bulkhead; %[1]s return %[2]d; }; __bulkhead && `, s.builtin, last.status)
	}
	return s.prologueStart + restore + s.prologueEnd
}

func (s *script) changeDir(dir string) string { return s.builtin + " cd -- " + quote(dir) }

func (s *script) export(name, value string) string {
	return s.builtin + " export " + quote(name+"="+value)
}

// retakeTerminal has bash run one job under job control, after which it puts itself in the foreground.
const retakeTerminal = `{ \builtin set -m; ( ((1)) ); \builtin set +m; } ` + bashTerminal + `<>/dev/tty`

// setJobControlTerminal opens or closes [bashTerminal].
func setJobControlTerminal(open bool) string {
	if open {
		return `\command exec ` + bashTerminal + `<>/dev/tty`
	}
	return `\command exec ` + bash.closeTerminal
}

func (s *script) source(path string) string { return s.builtin + " . " + quotePath(path) }

func (s *script) testReadable(path string) string { return s.builtin + " test -r " + quotePath(path) }

// quotePath leaves a leading ~/ for the shell to expand.
func quotePath(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return "~/" + quote(rest)
	} else if !filepath.IsAbs(path) {
		return "./" + quote(path) // or it would be looked for in PATH
	}
	return quote(path)
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
