package store

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func mustOpen(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMigrationsAreNumberedFromOne(t *testing.T) {
	for _, schema := range []schema{lifecycleSchema, recordSchema} {
		for i, step := range schema.steps() {
			if step.version != i+1 {
				t.Errorf("%s should have the number %d", step.file, i+1)
			}
		}
	}
}

func TestOnlyLifecycleWaitsForTheDisk(t *testing.T) {
	const normal, full = 1, 2
	s := mustOpen(t, filepath.Join(t.TempDir(), "odd ?#% name"))
	var lifecycle, record int
	must(t, s.lifecycle.QueryRowContext(t.Context(), "PRAGMA synchronous").Scan(&lifecycle))
	must(t, s.recordWriter.QueryRowContext(t.Context(), "PRAGMA synchronous").Scan(&record))
	if lifecycle != full || record != normal {
		t.Errorf("synchronous is %d for lifecycle and %d for the record", lifecycle, record)
	}

	held, err := s.recordWriter.BeginTx(t.Context(), nil)
	must(t, err)
	must(t, s.Save(t.Context(), &SandboxRow{ID: "1", Name: "box"}))
	must(t, held.Rollback())
}

func TestADirectoryHasOneOwner(t *testing.T) {
	dir := t.TempDir()
	first := mustOpen(t, dir)
	if _, err := Open(t.Context(), dir); !errors.Is(err, proto.CodeStoreUnavailable) || !strings.Contains(err.Error(), "another supervisor") {
		t.Fatalf("a second Open gave %v", err)
	}
	must(t, first.Close())
	mustOpen(t, dir)
}

func TestANewerStoreIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	_, err := s.recordWriter.ExecContext(t.Context(), "PRAGMA user_version = 999")
	must(t, errors.Join(err, s.Close()))
	contents := func() map[string]string {
		files, err := filepath.Glob(dir + "/*")
		must(t, err)
		all := map[string]string{}
		for _, file := range files {
			content, err := os.ReadFile(file)
			must(t, err)
			all[file] = string(content)
		}
		return all
	}
	before := contents()
	if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("Open gave %v", err)
	}
	if !maps.Equal(before, contents()) {
		t.Error("the directory was changed")
	}
}

func TestADamagedDatabaseIsNamed(t *testing.T) {
	const page = 4096
	for _, schema := range []schema{lifecycleSchema, recordSchema} {
		for _, from := range []int{0, page} {
			dir := t.TempDir()
			must(t, mustOpen(t, dir).Close())
			content, err := os.ReadFile(schema.path(dir))
			must(t, err)
			copy(content[from:], bytes.Repeat([]byte{0xff}, len(content)))
			must(t, os.WriteFile(schema.path(dir), content, 0o600))

			s, err := Open(t.Context(), dir)
			if schema == recordSchema {
				must(t, err)
				if aside := s.DamagedRecords(); len(aside) != 1 {
					t.Errorf("damage from byte %d set %q aside", from, aside)
				}
				must(t, errors.Join(s.CheckRecord(t.Context()), s.Close()))
				continue
			}
			if err == nil {
				_, lifecycleErr := s.Sandboxes(t.Context())
				_, recordErr := s.Events(t.Context(), "id", proto.TimelineQuery{})
				err = errors.Join(lifecycleErr, recordErr, s.Close())
			}
			if err == nil || !strings.Contains(proto.ErrorOf(err).Hint, "move "+schema.name+".db*") {
				t.Errorf("%s, damaged from byte %d, gave %+v", schema.name, from, proto.ErrorOf(err))
			}
		}
	}
}

func TestANameIsReusedAndItsLastHolderFound(t *testing.T) {
	s, ctx, now := mustOpen(t, t.TempDir()), t.Context(), time.Now()
	save := func(id string, deletedAt time.Time) error {
		return s.Save(ctx, &SandboxRow{ID: id, Name: "box", DeletedAt: deletedAt, Body: []byte(id)}, OperationRow{ID: "op" + id, SandboxID: id})
	}
	must(t, errors.Join(save("a", now.Add(-time.Hour)), save("b", now), save("c", time.Time{})))
	if save("d", time.Time{}) == nil {
		t.Error("two sandboxes have one name")
	}
	for ref, want := range map[string]string{"box": "b", "a": "a", "c": "", "d": ""} {
		if got, err := s.DeletedSandbox(ctx, ref); string(got) != want || err != nil {
			t.Errorf("DeletedSandbox(%s) = %q, %v, want %q", ref, got, err, want)
		}
	}
	must(t, errors.Join(s.ForgetSandbox(ctx, "a"), s.ForgetSandbox(ctx, "c")))
	for id, want := range map[string]error{"opa": proto.CodeOperationNotFound, "opc": nil, "opd": proto.CodeOperationNotFound} {
		if _, err := s.Operation(ctx, id); !errors.Is(err, want) {
			t.Errorf("Operation(%s) gave %v, want %v", id, err, want)
		}
	}
}
