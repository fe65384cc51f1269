// Package hint words a [proto.Step]. Code that knows the next step builds one, and only this
// package turns it into text, so nothing has to take a sentence apart.
package hint

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// With returns a copy of err whose hint is step, as data and as a sentence.
func With(err *proto.Error, step proto.Step) *proto.Error {
	hinted := err.WithHint("%s", Sentence(step))
	hinted.Step = &step
	return hinted
}

// Sentence is the step as an error's hint.
func Sentence(step proto.Step) string {
	if step.Note == "" {
		return "run `" + Command(step) + "`"
	}
	return "run `" + Command(step) + "`; " + step.Note
}

// Line is the step as a line of shell, with its note as a comment.
func Line(step proto.Step) string {
	if step.Note == "" {
		return Command(step)
	}
	return Command(step) + " # " + step.Note
}

// Command is the step as a person types it.
func Command(step proto.Step) string {
	words := append([]string{"bulkhead"}, verb(step.Action)...)
	for _, argument := range []string{step.Sandbox, step.ID, step.Path} {
		if argument != "" {
			words = append(words, argument)
		}
	}
	command := human.Quote(append(words, flags(step)...)...)
	if step.Then != nil {
		command += " && " + Command(*step.Then)
	}
	return command
}

func verb(action proto.Action) []string {
	switch action {
	case proto.ActionList:
		return []string{"ls"}
	case proto.ActionProcesses:
		return []string{"ps"}
	case proto.ActionListFiles:
		return []string{"file", "ls"}
	case proto.ActionRemoveFile:
		return []string{"file", "rm"}
	case proto.ActionListCommands:
		return []string{"command", "ls"}
	case proto.ActionListSessions:
		return []string{"session", "ls"}
	case proto.ActionListSnapshots:
		return []string{"snapshot", "ls"}
	case proto.ActionSearchLogs:
		return []string{"log", "search"}
	case proto.ActionSetNetwork:
		return []string{"network", "set"}
	case proto.ActionNetworkLog:
		return []string{"network", "log"}
	default:
		return []string{string(action)}
	}
}

func flags(step proto.Step) (words []string) {
	add := func(given bool, flag ...string) {
		if given {
			words = append(words, flag...)
		}
	}
	repeat := func(flag string, values []string) {
		for _, value := range values {
			words = append(words, flag, value)
		}
	}
	since, until := "--since", "--until"
	if step.Action == proto.ActionSearchLogs {
		since, until = "-s", "-e"
	}
	limits := step.Limits
	add(limits.Memory > 0, "--memory", size(limits.Memory))
	add(limits.CPUs > 0, "--cpus", strconv.FormatFloat(limits.CPUs, 'f', -1, 64))
	add(limits.PIDs > 0, "--pids", strconv.FormatInt(limits.PIDs, 10))
	add(limits.Disk > 0, "--disk", size(limits.Disk))
	add(limits.Shm > 0, "--shm", size(limits.Shm))
	repeat("--keep", step.Keep)
	repeat("--allow", step.Allow)
	repeat("--log-file", step.Logs)
	repeat("-k", step.Keywords)
	repeat("-f", step.Filters)
	add(step.Last > 0, "-n", strconv.Itoa(step.Last))
	add(!step.Since.IsZero(), since, step.Since.UTC().Format(time.RFC3339))
	add(!step.Until.IsZero(), until, step.Until.UTC().Format(time.RFC3339))
	add(step.Action == proto.ActionRebuild, "--yes")
	add(step.Force, "--force")
	return words
}

// size rounds up to whole mebibytes, so that the flag never asks for less than the step.
func size(bytes int64) string { return strconv.FormatInt((bytes+1<<20-1)>>20, 10) + "m" }

// About fills in the sandbox of a step that needs one and has none, as the step of an agent has.
func About(step proto.Step, sandbox string) proto.Step {
	if step.Sandbox == "" && step.Action != proto.ActionList && step.Action != proto.ActionListSnapshots && step.Action != proto.ActionDoctor {
		step.Sandbox = sandbox
	}
	return step
}

// Advice is the step's note as sentences, for a person who has been shown [Command].
func Advice(step proto.Step) string {
	if step.Note == "" {
		return ""
	}
	advice := strings.ToUpper(step.Note[:1]) + step.Note[1:] + "."
	if step.Action == proto.ActionListFiles {
		advice += " `bulkhead file rm` removes files, and needs no process and no free space."
	}
	return advice
}

// Rebuild returns a rebuild that also keeps workDir, the directory that commands start in, unless that
// outlives a rebuild anyway. Its note is the purpose, followed by what is kept.
func Rebuild(spec proto.Spec, workDir, purpose string) proto.Step {
	step := proto.Step{Action: proto.ActionRebuild, Sandbox: spec.Name}
	kept := "the workspace"
	holdsWorkDir := func(dir string) bool { return strings.HasPrefix(workDir+"/", dir+"/") }
	mounted := slices.ContainsFunc(spec.Mounts, func(m proto.Mount) bool { return holdsWorkDir(m.Target) })
	if workDir != "" && workDir != "/" && !holdsWorkDir(spec.WorkspacePath()) && !mounted {
		step.Keep, kept = []string{workDir}, kept+" and "+human.Escape(workDir)
	}
	step.Note = purpose + ". It keeps " + kept + ", but no other file and no process"
	return step
}
