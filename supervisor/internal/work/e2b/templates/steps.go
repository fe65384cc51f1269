package templates

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const (
	// buildTimeout is the TTL of a build's sandbox.
	buildTimeout = 2 * time.Hour
	unpackDir    = "/tmp/.e2b-copy"
	startID      = "start"
	// defaultReady is E2B's wait for a start command that has no ready command.
	defaultReady = "sleep 20"
)

var (
	accountPattern = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_.-]{0,31}$`)
	// inQuotes makes text safe between double quotes, and leaves only its variables to the shell.
	inQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$(", `\$(`)
)

// A job is a build while it runs.
type job struct {
	builder *Builder
	build   *Build
	box     *calls.Sandbox
	// Settings are as the steps so far have left them.
	Settings
	step string
}

// make runs a build, and returns the step in which it failed.
func (b *Builder) make(ctx context.Context, build *Build) (step string, err error) {
	j := &job{builder: b, build: build, step: stepBase}
	err = j.run(ctx, build.recipe)
	return j.step, err
}

func (j *job) log(format string, args ...any) {
	j.builder.mu.Lock()
	defer j.builder.mu.Unlock()
	j.build.Log.add(LevelInfo, j.step, fmt.Sprintf(format, args...))
}

func (j *job) logOutput(line string) {
	j.builder.mu.Lock()
	defer j.builder.mu.Unlock()
	j.build.Log.addOutput(j.step, line)
}

func (j *job) run(ctx context.Context, r Recipe) error {
	catalog, build := j.builder.catalog, j.build
	from, err := j.origin(ctx, r)
	if err != nil {
		return err
	}
	v := Version{ID: build.ID, Recipe: r.digest(from, build.Limits)}
	versions := catalog.entry(build.Name).Versions
	if i := slices.IndexFunc(versions, func(old Version) bool { return old.Recipe == v.Recipe }); i >= 0 && !r.Force && !catalog.snapshotGone(ctx, versions[i]) {
		j.log("The build %s had the same steps and files, so this one uses its snapshot", versions[i].ID)
		_, err := catalog.Tag(ctx, build.client, build.Name+":"+versions[i].ID, build.Tags)
		return err
	}
	if err := j.begin(ctx, from); err != nil {
		return fmt.Errorf("cannot start from %s: %w", from.Name, err)
	}
	for i, step := range r.Steps {
		j.step = strconv.Itoa(i + 1)
		j.log("Step %d of %d: %s", i+1, len(r.Steps), step)
		if err := j.apply(ctx, step); err != nil {
			return fmt.Errorf("step %d, %s, failed: %w", i+1, step, err)
		}
	}
	j.step = stepFinalize
	return j.finish(ctx, r, v)
}

func (j *job) origin(ctx context.Context, r Recipe) (Template, error) {
	if r.FromTemplate != "" {
		return j.builder.catalog.Resolve(ctx, r.FromTemplate)
	}
	image := r.FromImage
	if strings.TrimSuffix(image, ":latest") == BaseImage {
		image = j.builder.catalog.BaseImage
	}
	return Template{Name: image, Image: image, Settings: Settings{User: DefaultUser}}, nil
}

// begin makes the build's sandbox. The variables go to each command instead, since steps change them.
func (j *job) begin(ctx context.Context, from Template) error {
	j.log("Starting the sandbox %s from %s", j.build.sandbox(), from.Name)
	j.Settings, j.Env = from.Settings, map[string]string{}
	maps.Copy(j.Env, from.Env)
	from.Name, from.Start, from.Env = j.build.Name, nil, nil
	spec := j.builder.catalog.Spec(from, j.build.sandbox(), j.builder.internet)
	// Unlike a TTL, an orphan timeout does not pass to what is made from the build's snapshot.
	spec.Limits, spec.OrphanTimeout, spec.OnExpiry = j.build.Limits, proto.MillisOf(buildTimeout), proto.ExpiryDelete
	op, err := j.build.client.Create(ctx, spec, proto.OperationQuery{})
	if err != nil {
		return err
	}
	j.box = j.build.client.Sandbox(op.SandboxID)
	return AddAccount(ctx, j.box, DefaultUser)
}

func (j *job) apply(ctx context.Context, step Step) error {
	switch step.Type {
	case StepRun:
		return j.runCommand(ctx, step.arg(0), cmp.Or(step.arg(1), j.User))
	case StepCopy:
		return j.copy(ctx, step)
	case StepEnv:
		return j.setEnv(ctx, step.Args)
	case StepWorkDir:
		j.WorkDir = absolute(cmp.Or(j.WorkDir, "/"), step.arg(0))
		return runScript(ctx, j.box, workDirScript, j.WorkDir, j.User)
	default:
		return j.setUser(ctx, step.arg(0))
	}
}

func absolute(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// inShell returns the command that runs text in a login shell.
func (j *job) inShell(ctx context.Context, text string) []string {
	shell := "/bin/bash"
	if _, err := j.box.StatFile(ctx, proto.FileQuery{Path: shell, User: root}); err != nil {
		shell = "/bin/sh"
	}
	return []string{shell, "-l", "-c", text}
}

func (j *job) runCommand(ctx context.Context, text, user string) error {
	output := &lineWriter{emit: j.logOutput}
	req := j.command(j.inShell(ctx, text)...)
	req.User, req.MergeStreams = user, true
	result, err := j.box.Stream(ctx, req, output)
	if output.flush(); err != nil {
		return err
	}
	ended := *result
	ended.Stderr = strings.Join(output.last, "\n")
	return failure(&ended)
}

func (j *job) copy(ctx context.Context, step Step) error {
	archive, err := j.builder.Uploads.open(step.FilesHash)
	if err != nil {
		return err
	}
	defer archive.Close()
	dir, target := j.WorkDir, step.arg(1)
	if dir == "" && !path.IsAbs(target) {
		if dir, err = run(ctx, j.box, j.command("/bin/sh", "-c", `printf %s "$HOME"`)); err != nil {
			return err
		}
	}
	if target = absolute(dir, target); strings.HasSuffix(step.arg(1), "/") {
		target += "/"
	}
	if err := j.box.Upload(ctx, proto.FileQuery{Path: unpackDir, User: root}, archive); err != nil {
		return err
	}
	return runScript(ctx, j.box, copyScript, unpackDir, copiedRoot(step.arg(0)), target, cmp.Or(step.arg(2), j.User), step.arg(3))
}

// setEnv expands variables in the values, as a Dockerfile's ENV does.
func (j *job) setEnv(ctx context.Context, pairs []string) (err error) {
	env := maps.Clone(j.Env)
	for pair := range slices.Chunk(pairs, 2) {
		name, value := pair[0], pair[1]
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return proto.CodeInvalidRequest.Errorf("cannot name a variable %.80q", name)
		}
		if strings.Contains(value, "$") {
			expand := j.command("/bin/sh", "-c", `printf %s "`+inQuotes.Replace(value)+`"`)
			expand.Cwd, expand.NoRecord = "/", true
			if value, err = run(ctx, j.box, expand); err != nil {
				return err
			}
		}
		env[name] = value
	}
	j.Env = env
	return nil
}

// setUser makes an account for a name that has none. A number needs none.
func (j *job) setUser(ctx context.Context, user string) error {
	if name, _, _ := strings.Cut(user, ":"); accountPattern.MatchString(name) {
		if err := AddAccount(ctx, j.box, name); err != nil {
			return err
		}
	}
	j.User = user
	_, err := run(ctx, j.box, proto.ExecRequest{Argv: []string{"/bin/sh", "-c", ":"}, User: user, Cwd: "/"})
	return err
}

// finish takes the snapshot before it tries the start command, so that no sandbox inherits that run's lock files.
func (j *job) finish(ctx context.Context, r Recipe, v Version) error {
	catalog, build := j.builder.catalog, j.build
	if r.Start != "" {
		// A main command has no working directory of its own.
		enter := "cd"
		if j.WorkDir != "" {
			enter = human.Quote(enter, j.WorkDir)
		}
		j.Start, r.Ready = j.inShell(ctx, enter+" || exit; "+r.Start), cmp.Or(r.Ready, defaultReady)
	}
	if r.Ready != "" {
		j.Ready = j.inShell(ctx, portable(r.Ready))
	}
	s, err := takeSnapshot(ctx, j.box, build.Name, build.Tags, build.ID)
	if err != nil {
		return err
	}
	if err := j.tryStart(ctx); err != nil {
		catalog.removeSnapshot(ctx, s.ID)
		return err
	}
	j.log("The template's files are in the snapshot %s", s.Name)
	j.HasAccount = true
	v.SnapshotID, v.Settings = s.ID, j.Settings
	return catalog.publish(ctx, build.client, build.Name, build.Tags, v)
}

func (j *job) tryStart(ctx context.Context) error {
	if j.Start != nil {
		j.log("Trying the start command")
		req := j.command(j.Start...)
		req.ID = startID
		if _, err := j.box.Detach(ctx, req); err != nil {
			return err
		}
	}
	return j.AwaitReady(ctx, j.box, startID)
}
