package store

import (
	"log/slog"
	"os"
	"testing"
)

func TestALargeRecordIsCheckedAfterTheStartAndSetAsideAtTheNext(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	_, err := s.recordWriter.ExecContext(t.Context(), "CREATE TABLE filler AS SELECT zeroblob(?) AS bytes", maxCheckedAtStart)
	must(t, err)
	must(t, s.Close())
	record, err := os.OpenFile(recordSchema.path(dir), os.O_WRONLY, 0)
	must(t, err)
	_, err = record.WriteAt([]byte{0xff, 0xff, 0xff, 0xff}, maxCheckedAtStart/2) // a page's link to the next
	must(t, err)
	must(t, record.Close())

	s = mustOpen(t, dir)
	if aside := s.DamagedRecords(); len(aside) != 0 {
		t.Fatalf("the start waited for the check, and set %q aside", aside)
	}
	if s.FinishCheck(t.Context(), slog.New(slog.DiscardHandler)); checkCanWait(dir) {
		t.Fatal("the check has not marked the record")
	}
	must(t, s.Close())

	s = mustOpen(t, dir)
	if aside := s.DamagedRecords(); len(aside) != 1 {
		t.Errorf("the next start set %q aside", aside)
	}
	must(t, s.CheckRecord(t.Context()))
	if _, err := os.Stat(suspectMark(dir)); err == nil {
		t.Error("the new record is still marked")
	}
}
